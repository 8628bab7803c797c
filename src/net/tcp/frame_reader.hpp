#pragma once

#include <cstddef>
#include <span>

#include "headrace/net/rx_queue.hpp"
#include "net/packet_ring.hpp"

namespace headrace::net::tcp {

/// Reads a stream straight into a pool, and cuts it into frames where they lie. A frame that a read
/// leaves unfinished is finished in place by later ones.
class FrameReader {
 public:
  /// Throws SetupError.
  FrameReader(const Device& device, std::size_t pool_bytes, std::size_t frame_bytes);

  /// Fills the front of `packets` with copies of `model` that have a frame each, after at most one
  /// read of `socket`. With none: `again`, `no_buffers`, `end_of_stream`, or `io_failed` and errno.
  Received read(int socket, std::span<Packet> packets, const Packet& model) noexcept;

  /// Forgets what has been read and not handed out.
  void reset() noexcept;

  PacketRing& ring() noexcept { return ring_; }
  const Region& pool() const noexcept { return ring_.region(); }
  /// Read, and not handed out.
  std::size_t pending_bytes() const noexcept { return begun_bytes_ + fresh_.size(); }
  /// The most that can be.
  std::size_t max_pending_bytes() const noexcept { return frame_bytes_ + read_bytes_; }
  /// Whether the latest call left nothing whole, here or in the socket.
  bool caught_up() const noexcept { return socket_emptied_ && !has_frame(); }

 private:
  bool has_frame() const noexcept {
    return begun_bytes_ == frame_bytes_ || fresh_.size() >= frame_bytes_;
  }
  Status fill(int socket) noexcept;

  std::size_t frame_bytes_;
  std::size_t read_bytes_;  // Whole frames.
  PacketRing ring_;

  // The frame that an earlier read began, which is claimed from the ring.
  std::byte* begun_ = nullptr;
  std::size_t begun_bytes_ = 0;
  PacketToken begun_token_ = 0;
  // What follows it, in the ring's latest room.
  std::span<std::byte> fresh_;
  bool socket_emptied_ = false;
};

}  // namespace headrace::net::tcp
