#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "headrace/net/packet.hpp"
#include "net/socket_address.hpp"

namespace headrace::net::raw {

/// As in `Endpoint`: IPv6, or IPv4 as ::ffff:a.b.c.d.
using IpAddress = std::array<std::uint8_t, 16>;
using MacAddress = std::array<std::uint8_t, 6>;

inline constexpr IpAddress ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
/// Where an IPv4 address starts in an `IpAddress`.
inline constexpr std::size_t ipv4_offset = 12;

constexpr bool is_ipv4(const IpAddress& address) noexcept {
  return std::equal(address.begin(), address.begin() + ipv4_offset, ipv4_prefix.begin());
}

constexpr bool is_multicast(const IpAddress& address) noexcept {
  return is_ipv4(address) ? address[ipv4_offset] >> 4 == 0xE : address[0] == 0xFF;
}

/// Where the frames of a multicast group go: RFC 1112 and RFC 2464.
constexpr MacAddress multicast_mac(const IpAddress& group) noexcept {
  if (!is_ipv4(group)) return {0x33, 0x33, group[12], group[13], group[14], group[15]};
  return {0x01, 0x00, 0x5E, static_cast<std::uint8_t>(group[13] & 0x7F), group[14], group[15]};
}

/// "02:00:00:00:00:01".
std::optional<MacAddress> parse_mac(const std::string& text);

std::string to_text(const IpAddress& address);
std::string to_text(const MacAddress& address);

SocketAddress to_socket_address(const Endpoint& endpoint) noexcept;

}  // namespace headrace::net::raw
