#include "core/sysfs.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "core/system.hpp"

namespace headrace::detail::sysfs {
namespace {

/// Takes `prefix` and a number off the front of `rest`, or leaves it as it is.
std::optional<std::uint32_t> take(std::string_view& rest, std::string_view prefix, int base = 10) {
  if (!rest.starts_with(prefix)) return std::nullopt;
  std::uint32_t value = 0;
  const auto [end, error] =
      std::from_chars(rest.data() + prefix.size(), rest.data() + rest.size(), value, base);
  if (error != std::errc{}) return std::nullopt;
  rest.remove_prefix(end - rest.data());
  return value;
}

}  // namespace

Path root() {
  const char* const folder = ::secure_getenv("HEADRACE_SYSFS");
  return folder != nullptr && *folder != '\0' ? folder : "/sys";
}

std::string text(const Path& file) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return {};
  const Descriptor descriptor{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  std::array<char, 257> content{};
  const ssize_t count = descriptor ? ::read(descriptor.get(), content.data(), content.size()) : -1;
  if (count <= 0) return {};
  std::string_view line{content.data(), static_cast<std::size_t>(count)};
  if (line.ends_with('\n')) line.remove_suffix(1);
  const auto printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (line.size() > 255 || !std::ranges::all_of(line, printable)) return {};
  return std::string{line};
}

std::optional<std::uint32_t> number(const Path& file) {
  const std::string line = text(file);
  std::string_view rest = line;
  const auto value = take(rest, "");
  return rest.empty() ? value : std::nullopt;
}

Path resolve(const Path& link) {
  std::error_code ignored;
  return std::filesystem::canonical(link, ignored);
}

std::vector<Path> entries(const Path& folder) {
  std::vector<Path> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder, error}, end; !error && entry != end;
       entry.increment(error)) {
    found.push_back(entry->path());
  }
  std::ranges::sort(found, [](const Path& one, const Path& other) {
    return ::strverscmp(one.c_str(), other.c_str()) < 0;
  });
  return found;
}

std::optional<PciAddress> PciAddress::parse(std::string_view text) {
  const auto first = take(text, "", 16);
  const auto second = take(text, ":", 16);
  const auto third = take(text, ":", 16);
  const auto function = take(text, ".", 16);
  if (!first || !second || !function || !text.empty()) return std::nullopt;
  if (third) return PciAddress{first, *second, *third, *function};
  return PciAddress{std::nullopt, *first, *second, *function};
}

std::optional<RepresentedPort> RepresentedPort::parse(std::string_view port_name) {
  RepresentedPort port;
  // The kernel writes the controller only if it is external.
  port.external = take(port_name, "c").has_value();
  take(port_name, "p");  // Some drivers put the physical port first: "p0pf1vf2".
  const auto pf = take(port_name, "pf");
  if (!pf) return std::nullopt;
  port.pf = *pf;
  if (port_name == "vf-1") {  // The host's function, on early BlueField kernels.
    port.external = true;
    return port;
  }
  if (const auto vf = take(port_name, "vf")) {
    port.kind = Kind::virtual_function;
    port.number = *vf;
  } else if (const auto sf = take(port_name, "sf")) {
    port.kind = Kind::scalable;
    port.number = *sf;
  } else {
    take(port_name, "s");  // One of several endpoints of the function.
  }
  return port_name.empty() ? std::optional{port} : std::nullopt;
}

}  // namespace headrace::detail::sysfs
