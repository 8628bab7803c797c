#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "headrace/plugin.h"

namespace headrace::bench::plugin {

/// The host's view of a ring. It keeps its own copy of every address and size, so that what a
/// plug-in writes to the shared ones cannot lead it astray.
struct Ring {
  headrace_ring shared{};
  std::byte* slots = nullptr;
  std::size_t slot_stride = 0;
  std::uint32_t capacity_bytes = 0;

  std::span<std::byte> slot(std::uint64_t position) const noexcept {
    return {slots + (position & (shared.packet_count - 1)) * slot_stride, capacity_bytes};
  }
  std::uint32_t& bytes(std::uint64_t position) const noexcept {
    return headrace_ring_packet(&shared, position)->bytes;
  }
};

/// Packets that passed one place.
struct Tally {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  std::uint64_t checksum = 0;  ///< As HEADRACE_WORKLOAD_CHECKSUM defines it.

  Tally& operator+=(const Tally& other) noexcept {
    packets += other.packets;
    bytes += other.bytes;
    checksum += other.checksum;
    return *this;
  }
};

}  // namespace headrace::bench::plugin
