#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "stream/arrival.hpp"
#include "stream/header_reader.hpp"
#include "stream/pipeline.hpp"

namespace headrace::detail {

/// The bytes that a packet's segments hold.
inline std::size_t size_of(const net::Packet& packet) noexcept {
  std::size_t bytes = packet.head.size();
  for (const net::Segment& segment : packet.rest) bytes += segment.size();
  return bytes;
}

/// Finds a packet's header and its payload, whatever segments it came in. The device takes a
/// payload in one piece, so one that spans segments is first joined, in a ring of its own.
class PayloadFinder {
 public:
  /// Throws SetupError.
  PayloadFinder(Pipeline& pipeline, const Device& device, std::span<net::RxQueue* const> queues,
                const Layout& layout, const HeaderReader& reader, const ReceiverSizes& sizes);

  struct Header {
    net::Segment bytes;
    std::size_t packet_bytes;
  };

  /// Sets the payload and pool of `arrival`, which has its input.
  Header find(const net::Packet& packet, Arrival& arrival) noexcept {
    if (!packet.rest.empty()) [[unlikely]]
      return find_in_segments(packet, arrival);
    arrival.payload = packet.head.data() + std::min(payload_offset_, packet.head.size());
    arrival.pool = pools_[arrival.input].head;
    return {packet.head, packet.head.size()};
  }

  /// Whether a batch could be joined without overwriting what the device has yet to read.
  bool has_room(std::size_t packets) const noexcept {
    return !ring_ || joined_ - pipeline_.done_mark() + packets <= ring_frames_;
  }
  /// The mark for `Pipeline::retire()`.
  std::uint64_t joined() const noexcept { return joined_; }

 private:
  struct Pools {
    PoolId head;
    PoolId rest;
    bool joins;
  };

  Header find_in_segments(const net::Packet& packet, Arrival& arrival) noexcept;
  Header join(const net::Packet& packet, Arrival& arrival) noexcept;

  const Pipeline& pipeline_;
  std::size_t header_bytes_;
  std::size_t payload_offset_;
  std::size_t payload_bytes_;
  std::size_t packet_bytes_;
  std::vector<Pools> pools_;  // By input.

  std::size_t stride_;
  std::size_t ring_frames_;
  std::optional<Region> ring_;
  PoolId ring_pool_ = 0;
  std::uint64_t joined_ = 0;
};

}  // namespace headrace::detail
