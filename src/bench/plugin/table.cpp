#include "bench/plugin/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <set>

#include "bench/attribute.hpp"
#include "core/text.hpp"

namespace headrace::bench::plugin {
namespace {

constexpr std::uint32_t max_entries = 256;
constexpr std::size_t max_name_bytes = 64;
constexpr std::uint64_t known_flags =
    HEADRACE_WORKLOAD_RECEIVES | HEADRACE_WORKLOAD_SENDS | HEADRACE_WORKLOAD_CHECKSUM;

// Where the fields that version 1.0 requires end. These never grow.
constexpr std::size_t least_table_bytes = 32;
constexpr std::size_t least_workload_bytes = 40;
constexpr std::size_t least_option_bytes = 16;

struct Header {
  std::uint32_t size;
  std::uint32_t version;
};

[[noreturn]] void refuse_table(std::string detail) {
  throw Fault(Layer::registration, "bad_table", std::move(detail));
}

[[noreturn]] void refuse_newer(std::string_view what) {
  throw Fault(Layer::registration, "version",
              fmt::format("{}, which this headrace (ABI {}) does not know; use a later headrace",
                          what, abi_text(HEADRACE_PLUGIN_VERSION)));
}

/// What their struct lacks is zero, and what it has beyond ours is left out.
template <typename Struct>
Struct read_struct(const void* theirs, std::string_view what, std::size_t least_bytes) {
  Header header{};
  std::memcpy(&header, theirs, sizeof header);
  if (header.version >> 16 != HEADRACE_PLUGIN_VERSION >> 16) {
    throw Fault(Layer::registration, "version",
                fmt::format("{} is of ABI {}, and this headrace has {}; start it with "
                            "HEADRACE_HEADER(), and build against this release's headrace/plugin.h",
                            what, abi_text(header.version), abi_text(HEADRACE_PLUGIN_VERSION)));
  }
  if (header.size < least_bytes) {
    refuse_table(fmt::format("{} has a size of {}, and needs {}; start it with HEADRACE_HEADER()",
                             what, header.size, least_bytes));
  }
  Struct ours{};
  // Whole words, so that an odd size cannot leave half a pointer.
  std::memcpy(&ours, theirs, std::min<std::size_t>(header.size / 8 * 8, sizeof ours));
  return ours;
}

template <typename Struct>
std::vector<Struct> read_array(const Struct* first, std::uint32_t count, std::uint32_t stride,
                               std::string_view kind, std::size_t least_bytes) {
  if (count > max_entries || (count != 0 && first == nullptr)) {
    refuse_table(fmt::format("the table counts {1} {0}s; point {0}s at them, and have at most {2}",
                             kind, count, max_entries));
  }
  std::vector<Struct> entries;
  std::set<std::string> names;
  for (std::uint32_t index = 0; index < count; ++index) {
    const Struct& entry = entries.emplace_back(read_struct<Struct>(
        headrace_element(first, stride, index), fmt::format("{} {}", kind, index), least_bytes));
    if (entry.size > stride) {
      refuse_table(fmt::format(
          "{0}_stride is {1}, less than a {0}'s size; set it to sizeof {0}s[0]", kind, stride));
    }
    const std::string name = one_line(entry.name);
    if (!is_name(name)) {
      refuse_table(fmt::format("{} {} is named {}; use 1 to {} letters, digits, _ and -", kind,
                               index, detail::quote(name), max_name_bytes));
    }
    if (!names.insert(plain_name(name)).second) {
      refuse_table(fmt::format("two {}s are named {}; rename one", kind, detail::quote(name)));
    }
  }
  return entries;
}

WorkloadInfo describe(const headrace_workload& workload) {
  if (workload.start == nullptr) {
    refuse_table(fmt::format("the workload {} has no start; give it one", workload.name));
  }
  if (const std::uint64_t unknown = workload.flags & ~known_flags; unknown != 0) {
    refuse_newer(fmt::format("the workload {} has the flags {:#x}", workload.name, unknown));
  }
  return {workload.name, one_line(workload.help), workload.flags};
}

OptionInfo describe(const headrace_option& option) {
  if (option.kind == HEADRACE_OPTION_TEXT) {
    return {option.name, one_line(option.help), true, one_line(option.default_text, 4096)};
  }
  if (option.kind != HEADRACE_OPTION_NUMBER) {
    refuse_newer(fmt::format("the option {} is of kind {}", option.name, option.kind));
  }
  constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
  const std::uint64_t most = option.most == 0 ? largest : std::min(option.most, largest);
  if (option.default_number < option.least || option.default_number > most) {
    refuse_table(fmt::format("the option {} has the default {}; give it one from {} to {}",
                             option.name, option.default_number, option.least, most));
  }
  return {.name = option.name,
          .help = one_line(option.help),
          .fallback = std::to_string(option.default_number),
          .least = static_cast<std::int64_t>(option.least),
          .most = static_cast<std::int64_t>(most)};
}

}  // namespace

Table read_table(const headrace_plugin* theirs) {
  if (theirs == nullptr) {
    throw Fault(Layer::registration, "version",
                fmt::format("its entry point gave no table to this headrace (ABI {}); use a later "
                            "headrace, or return the table",
                            abi_text(HEADRACE_PLUGIN_VERSION)));
  }
  const auto ours = read_struct<headrace_plugin>(theirs, "the table", least_table_bytes);
  if (ours.device != HEADRACE_DEVICE_CPU && ours.device != HEADRACE_DEVICE_CUDA) {
    refuse_newer(fmt::format("it runs on a device of kind {}", ours.device));
  }
  if (ours.workload_count == 0) refuse_table("the table has no workloads; set workload_count");

  Table table{{.help = one_line(ours.help),
               .release = one_line(ours.release),
               .abi_version = ours.version,
               .on_gpu = ours.device == HEADRACE_DEVICE_CUDA},
              ours};
  for (const auto& workload : read_array(ours.workloads, ours.workload_count, ours.workload_stride,
                                         "workload", least_workload_bytes)) {
    table.description.workloads.push_back(describe(workload));
    table.starts.push_back(workload.start);
  }
  for (const auto& option : read_array(ours.options, ours.option_count, ours.option_stride,
                                       "option", least_option_bytes)) {
    table.description.options.push_back(describe(option));
  }
  return table;
}

std::string abi_text(std::uint32_t version) {
  return fmt::format("{}.{}", version >> 16, version & 0xFFFF);
}

bool is_name(std::string_view name) noexcept {
  constexpr std::string_view letters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  return !name.empty() && name.size() <= max_name_bytes &&
         name.find_first_not_of(letters) == std::string_view::npos;
}

std::string one_line(const char* text, std::size_t max_bytes) {
  std::string line = text == nullptr ? "" : std::string(text, ::strnlen(text, max_bytes));
  std::ranges::replace_if(
      line, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, ' ');
  return line;
}

}  // namespace headrace::bench::plugin
