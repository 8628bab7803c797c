#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/cores.hpp"
#include "headrace/tasks/rdma.hpp"

namespace headrace::bench::remote {

enum class PeerKind : std::uint8_t {
  sender,    ///< Sends a `Pattern`, as fast as it can.
  receiver,  ///< Counts packets, and hashes some from all through the run.
  memory,    ///< Exports slots over RDMA, after a word for atomics. Slot n holds packet n.
};

struct PeerSpec {
  static constexpr std::size_t word_room_bytes = 64;

  std::size_t memory_bytes() const noexcept { return word_room_bytes + slots * packet_bytes; }
  std::size_t slot_offset(std::size_t slot) const noexcept {
    return word_room_bytes + slot * packet_bytes;
  }

  PeerKind kind = PeerKind::sender;
  std::size_t packet_bytes = 0;
  std::size_t slots = 0;
};

struct PeerReport {
  static constexpr std::size_t max_digests = 512;

  std::uint64_t count = 0;             ///< Packets sent or received, or the value of the word.
  std::chrono::nanoseconds span{0};    ///< From the first packet received to the last.
  std::vector<std::uint64_t> digests;  ///< Of some packets received, or of the first slots.
};

/// The far end of one link, on a thread of this process or of a companion. It is at work from when
/// it is made.
class Peer {
 public:
  virtual ~Peer() = default;

  /// Throws Error if it is known to have failed. It does not wait.
  virtual void check() const = 0;

  /// Ends its work, once. A receiver first waits a while for all of the `sent` packets. Throws
  /// Error.
  virtual PeerReport finish(std::uint64_t sent) = 0;

  std::uint16_t port = 0;  ///< That it listens on, if it was given one.
  rdma::Descriptor memory{};
};

/// Opens `uri` on this thread, and works on another, kept to `cores`. Throws SetupError.
std::unique_ptr<Peer> start_peer(const std::string& uri, const PeerSpec& spec,
                                 const detail::Cores& cores);

}  // namespace headrace::bench::remote
