#include "bench/plugin/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/range.hpp"
#include "core/text.hpp"

namespace headrace::bench::plugin {
namespace {

constexpr std::size_t default_job_bytes = 1024;
constexpr std::size_t max_cpu_blocks = 1024;
constexpr std::size_t max_ring_bytes = 2 * detail::gib;

void read_queues(Settings& settings, const WorkloadInfo& workload, const AttributeValues& values) {
  settings.queues = static_cast<std::uint32_t>(values.count("plugin.queues"));
  settings.ring_packets = static_cast<std::uint32_t>(values.count("plugin.ring_packets"));
  if (workload.receives()) settings.source = values.text("plugin.source");
  if (workload.sends()) settings.destination = values.text("plugin.destination");

  if (!std::has_single_bit(settings.ring_packets)) {
    throw SetupError(fmt::format("plugin.ring_packets cannot be {}; choose a power of two",
                                 settings.ring_packets));
  }
  const bool loops_back = (workload.receives() && settings.source.empty()) ||
                          (workload.sends() && settings.destination.empty());
  if (loops_back) {
    detail::require_range("on loopback, --uniform-job-size", settings.job_bytes, 1,
                          max_loopback_packet_bytes);
  }
  const std::size_t ring_bytes = settings.job_bytes * settings.ring_packets * settings.queues;
  if (ring_bytes > max_ring_bytes) {
    throw SetupError(fmt::format(
        "the rings would hold {}, and may hold {}; lower plugin.ring_packets or plugin.queues",
        detail::format_size(ring_bytes), detail::format_size(max_ring_bytes)));
  }
}

}  // namespace

std::vector<Attribute> attributes_of(const std::string& name, const Description& description,
                                     const WorkloadInfo& workload) {
  std::vector<Attribute> attributes;
  const auto add = [&](bool applies, Attribute attribute) {
    if (applies) attributes.push_back(std::move(attribute));
  };
  add(true,
      Attribute::integer("plugin.blocks", 0, 0, 65536,
                         "Blocks of a kernel, or threads on the CPU; 0 for one on each core"));
  add(description.on_gpu,
      Attribute::integer("plugin.threads_per_block", 256, 1, 1024, "Threads in a kernel's block"));
  add(true, Attribute::integer("plugin.buffer_bytes", detail::mib, 1, 64 * detail::gib,
                               "The device's memory that the workload is given"));
  add(workload.has_queues(),
      Attribute::integer("plugin.queues", 1, 1, 64, "Queues in each direction, each with a ring"));
  add(workload.has_queues(), Attribute::integer("plugin.ring_packets", 1024, 1, 65536,
                                                "Packets in each ring: a power of two"));
  add(workload.receives(),
      Attribute::text("plugin.source", "", "The URI to receive on, in place of loopback"));
  add(workload.sends(),
      Attribute::text("plugin.destination", "", "The URI to send to, in place of loopback"));
  add(true, Attribute::integer("plugin.timeout_ms", default_timeout.count(), 1, 3'600'000,
                               "The time that a plug-in has to answer, to count and to stop"));
  for (const OptionInfo& option : description.options) {
    std::string key = fmt::format("{}.{}", name, option.name);
    if (std::ranges::find(attributes, plain_name(key), [](const Attribute& attribute) {
          return plain_name(attribute.name);
        }) != attributes.end()) {
      throw SetupError(
          fmt::format("{} is headrace's own attribute; rename the plug-in's file", key));
    }
    add(true, option.is_text ? Attribute::text(std::move(key), option.fallback, option.help)
                             : Attribute::integer(std::move(key), std::stoll(option.fallback),
                                                  option.least, option.most, option.help));
  }
  return attributes;
}

Settings make_settings(const std::string& name, const Description& description,
                       std::uint32_t workload, const AttributeValues& values,
                       std::optional<std::size_t> job_bytes, const detail::Cores& cores) {
  const std::size_t blocks = values.count("plugin.blocks");
  Settings settings{.workload = workload,
                    .blocks = static_cast<std::uint32_t>(
                        blocks != 0 ? blocks : std::max<std::size_t>(cores.size(), 1)),
                    .job_bytes = job_bytes.value_or(default_job_bytes),
                    .buffer_bytes = values.count("plugin.buffer_bytes"),
                    .timeout = std::chrono::milliseconds{values.integer("plugin.timeout_ms")},
                    .cores = cores};
  detail::require_range("--uniform-job-size", settings.job_bytes, 1, detail::gib);
  if (description.on_gpu) {
    settings.threads_per_block =
        static_cast<std::uint32_t>(values.count("plugin.threads_per_block"));
  } else {
    detail::require_range("on the CPU, plugin.blocks", settings.blocks, 1, max_cpu_blocks);
  }
  if (const WorkloadInfo& info = description.workloads[workload]; info.has_queues()) {
    read_queues(settings, info, values);
  }
  for (const OptionInfo& option : description.options) {
    settings.values.push_back(to_text(values.all.at(fmt::format("{}.{}", name, option.name))));
  }
  return settings;
}

}  // namespace headrace::bench::plugin
