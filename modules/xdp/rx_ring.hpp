#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "net/raw/parser.hpp"
#include "socket.hpp"

namespace headrace::xdp {

/// The packets of one receive queue. Frames go back to the kernel in the order in which they came,
/// whatever the order of their release, so consecutive packets keep rising addresses.
class RxRing {
 public:
  /// Its tokens follow those of `number` rings of the same size.
  RxRing(std::unique_ptr<Socket> socket, std::uint32_t number);

  /// Fills the front of `packets`, and returns how many.
  std::size_t read(std::span<net::Packet> packets, net::raw::Parser& parser) noexcept;

  void release(net::PacketToken token) noexcept { frames_[token & mask_].held = false; }
  /// Gives the kernel the frames that came before the oldest packet still held.
  void refill() noexcept;

  /// The frames that the kernel has, filled or not.
  std::uint32_t free_frames() const noexcept {
    return socket_->config().rx_frames - (next_ - oldest_);
  }
  /// The longest packet so far, with its headers.
  std::size_t longest_bytes() const noexcept { return longest_bytes_; }
  const Socket& socket() const noexcept { return *socket_; }

 private:
  struct Frame {
    std::uint32_t address = 0;
    bool held = false;  ///< It starts a packet that the caller has.
  };

  net::Segment take_frame(const xdp_desc& descriptor) noexcept;
  /// How many of the next `available` descriptors make a packet, or 0 if it goes on past them.
  std::uint32_t count_frames(std::uint32_t available) const noexcept;
  net::raw::Verdict take_joined(std::uint32_t count, net::raw::Parser& parser,
                                net::Packet& packet) noexcept;

  std::unique_ptr<Socket> socket_;
  const std::byte* memory_;
  // From a frame's data back to an address that names it. In a plain frame, any does.
  std::uint32_t lead_bytes_;
  std::uint32_t mask_;
  net::PacketToken first_token_;
  // Both are indexed by position in the receive ring. A packet's segments start at its first
  // frame's, and do not wrap.
  std::vector<Frame> frames_;
  std::vector<net::Segment> segments_;
  std::uint32_t oldest_ = 0;
  std::uint32_t next_ = 0;
  std::size_t longest_bytes_ = 0;
};

}  // namespace headrace::xdp
