#include "bench/plugin/launch.hpp"

#include <cstring>
#include <string>

#include "core/arithmetic.hpp"

namespace headrace::bench::plugin {
namespace {

// A GPU's cache line, and two of a CPU's, which it fetches as a pair.
constexpr std::uint32_t line_bytes = 128;

template <typename Struct>
Struct with_header(Struct value) {
  value.size = sizeof value;
  value.version = HEADRACE_PLUGIN_VERSION;
  return value;
}

std::uint32_t capacity_bytes(const Settings& settings) {
  return static_cast<std::uint32_t>(detail::round_up(settings.job_bytes, 16));
}

std::size_t whole_lines(std::size_t bytes) { return detail::round_up(bytes, line_bytes); }

/// Enough for `lay_out()`, which may leave up to a line after each thing.
std::size_t shared_bytes(const WorkloadInfo& workload, const Settings& settings) {
  const std::size_t ring =
      settings.ring_packets * (sizeof(headrace_packet) + whole_lines(capacity_bytes(settings))) +
      4 * line_bytes;
  const std::size_t directions = (workload.receives() ? 1 : 0) + (workload.sends() ? 1 : 0);
  std::size_t bytes = 8 * line_bytes + directions * settings.queues * ring +
                      settings.blocks * (sizeof(headrace_launch) + line_bytes);
  for (const std::string& value : settings.values) bytes += value.size() + 2 * line_bytes;
  return bytes;
}

std::uint32_t device_index(const Device& device) {
  const std::size_t colon = device.name().find(':');
  return colon == std::string::npos
             ? 0
             : static_cast<std::uint32_t>(std::stoul(device.name().substr(colon + 1)));
}

}  // namespace

/// Hands out zeroed arrays, each on lines of its own.
class Launch::Arena {
 public:
  explicit Arena(Buffer memory) : memory_(memory) {}

  template <typename Element>
  std::span<Element> take(std::size_t count) {
    const Buffer part = memory_.slice(used_bytes_, count * sizeof(Element));
    used_bytes_ += whole_lines(part.size_bytes());
    return {reinterpret_cast<Element*>(part.data()), count};
  }

 private:
  Buffer memory_;
  std::size_t used_bytes_ = 0;
};

Launch::Launch(const Description& description, const Settings& settings, const Device& device)
    : buffer_(Region::allocate(settings.buffer_bytes, device, MemoryKind::device)),
      shared_(Region::allocate(shared_bytes(description.workloads[settings.workload], settings),
                               device, MemoryKind::host)) {
  Arena arena{shared_.buffer()};
  lay_out(arena, description, settings, device);
}

void Launch::lay_out(Arena& arena, const Description& description, const Settings& settings,
                     const Device& device) {
  const WorkloadInfo& workload = description.workloads[settings.workload];
  stop_ = arena.take<std::uint64_t>(1).data();

  const std::span values = arena.take<headrace_value>(settings.values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::string& text = settings.values[index];
    if (description.options[index].is_text) {
      char* const copy = arena.take<char>(text.size() + 1).data();
      text.copy(copy, text.size());
      values[index] = with_header(headrace_value{.text = copy});
    } else {
      values[index] = with_header(headrace_value{.number = std::stoull(text)});
    }
  }

  const std::span stats = arena.take<std::byte>(std::size_t{settings.blocks} * line_bytes);
  own_ = with_header(headrace_launch{
      .workload = settings.workload,
      .device_index = device_index(device),
      .block_count = settings.blocks,
      .threads_per_block = settings.threads_per_block,
      .stats_stride = line_bytes,
      .stats = reinterpret_cast<headrace_stats*>(stats.data()),
      .stop = stop_,
      .job_bytes = settings.job_bytes,
      .buffer = buffer_.buffer().data(),
      .buffer_bytes = settings.buffer_bytes,
      .queue_count = settings.queues,
      .ring_stride = sizeof(headrace_ring),
      .rx_rings = workload.receives() ? lay_out_rings(arena, settings, rx_rings_) : nullptr,
      .tx_rings = workload.sends() ? lay_out_rings(arena, settings, tx_rings_) : nullptr,
      .value_count = static_cast<std::uint32_t>(values.size()),
      .value_stride = sizeof(headrace_value),
      .values = values.data()});
  for (std::uint32_t block = 0; block < settings.blocks; ++block) {
    *headrace_stats_of(&own_, block) = with_header(headrace_stats{});
  }

  launches_ = arena.take<headrace_launch>(description.on_gpu ? 1 : settings.blocks);
  for (std::uint32_t block = 0; block < launches_.size(); ++block) {
    launches_[block] = own_;
    launches_[block].block = block;
  }
}

const headrace_ring* Launch::lay_out_rings(Arena& arena, const Settings& settings,
                                           std::vector<Ring>& rings) {
  const std::span shared = arena.take<headrace_ring>(settings.queues);
  const std::uint32_t capacity = capacity_bytes(settings);
  for (headrace_ring& entry : shared) {
    const std::span packets = arena.take<headrace_packet>(settings.ring_packets);
    entry = with_header(headrace_ring{.packets = packets.data(),
                                      .packet_count = settings.ring_packets,
                                      .packet_stride = sizeof(headrace_packet),
                                      .produced = arena.take<std::uint64_t>(1).data(),
                                      .consumed = arena.take<std::uint64_t>(1).data()});
    const std::size_t stride = whole_lines(capacity);
    const Ring ring{entry, arena.take<std::byte>(packets.size() * stride).data(), stride, capacity};
    for (std::size_t index = 0; index < packets.size(); ++index) {
      packets[index] =
          with_header(headrace_packet{.data = ring.slot(index).data(), .capacity_bytes = capacity});
    }
    rings.push_back(ring);
  }
  return shared.data();
}

Tally Launch::totals(bool ended) const noexcept {
  Tally totals;
  for (std::uint32_t block = 0; block < own_.block_count; ++block) {
    const headrace_stats* const stats = headrace_stats_of(&own_, block);
    totals += {headrace_load_acquire(&stats->jobs), headrace_load_acquire(&stats->bytes),
               ended ? stats->checksum : 0};
  }
  return totals;
}

}  // namespace headrace::bench::plugin
