#pragma once

#include <array>
#include <cstdint>

#include "net/file/bytes.hpp"
#include "net/raw/wire.hpp"

namespace headrace::dpdk {

/// Most frames have the headers of the one before, and need no parsing. This knows the commonest:
/// one segment of IPv4, with no tag and no options. It checks no checksum.
class HeaderPrediction {
 public:
  /// `packet` is what the parser took from the whole of `frame`.
  void learn(net::Segment frame, const net::Packet& packet) noexcept {
    if (packet.head.data() - frame.data() != header_bytes) return;
    key_ = key_of(frame);
    frame_bytes_ = frame.size();
    packet_ = packet;
  }

  /// Whether the parser would take `frame`. If so, sets `packet` as that would.
  bool apply(net::Segment frame, net::Packet& packet) const noexcept {
    if (frame.size() != frame_bytes_) return false;
    const Key key = key_of(frame);
    if (((key[0] ^ key_[0]) | (key[1] ^ key_[1]) | (key[2] ^ key_[2]) | (key[3] ^ key_[3])) != 0) {
      return false;
    }
    packet = packet_;
    packet.head = frame.subspan(header_bytes, packet_.head.size());
    return true;
  }

 private:
  using Key = std::array<std::uint64_t, 4>;

  static constexpr std::ptrdiff_t header_bytes =
      net::raw::ethernet_header_bytes + net::raw::ipv4_header_bytes + net::raw::udp_header_bytes;

  /// All from the Ethernet type on, but for IP's identification and the two checksums.
  static Key key_of(net::Segment frame) noexcept {
    using net::file::load;
    constexpr std::endian as_is = std::endian::native;
    return {load<std::uint64_t>(frame, 10, as_is), load<std::uint32_t>(frame, 20, as_is),
            load<std::uint64_t>(frame, 26, as_is), load<std::uint64_t>(frame, 32, as_is)};
  }

  Key key_{};
  std::size_t frame_bytes_ = SIZE_MAX;
  net::Packet packet_;
};

}  // namespace headrace::dpdk
