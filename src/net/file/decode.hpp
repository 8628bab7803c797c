#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "headrace/net/packet.hpp"
#include "net/file/record.hpp"

namespace headrace::net::file {

/// An IPv4 or IPv6 packet that carries UDP, or a fragment that may.
struct IpPacket {
  /// What the fragments of one datagram share.
  struct Key {
    std::uint32_t id = 0;
    std::uint8_t protocol = 0;  ///< What `payload` starts with: UDP or an IPv6 extension header.
    std::array<std::uint8_t, 16> sender{};
    std::array<std::uint8_t, 16> destination{};

    bool operator==(const Key&) const = default;
  };

  Key key;
  Segment payload;                ///< What the capture kept.
  std::size_t payload_bytes = 0;  ///< On the wire.
  std::size_t fragment_offset = 0;
  bool more_fragments = false;
  bool rerouted = false;  ///< A routing header has yet to change the destination.

  bool fragment() const noexcept { return more_fragments || fragment_offset != 0; }
};

bool can_decode(std::uint16_t link_type) noexcept;

/// "link type 105 (802.11)".
std::string describe_link_type(std::uint16_t link_type);

/// False for a frame that holds anything else, contradicts itself, or was cut inside a header.
bool decode_ip(const Frame& frame, IpPacket& packet) noexcept;

/// Fills the bytes, length and endpoints of `datagram` from a packet that is no fragment, which
/// is moved on past any extension headers that were among its fragments.
bool decode_udp(IpPacket& packet, Packet& datagram) noexcept;

enum class Checksum : std::uint8_t { unknown, right, wrong };

/// `unknown` if the sender gave none, or the capture lacks some of what it covers.
Checksum check_udp(const IpPacket& packet) noexcept;

}  // namespace headrace::net::file
