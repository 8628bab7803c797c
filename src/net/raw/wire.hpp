#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace::net::raw {

inline constexpr std::size_t ethernet_header_bytes = 14;
inline constexpr std::size_t vlan_tag_bytes = 4;
inline constexpr std::size_t ipv4_header_bytes = 20;  ///< With no options.
inline constexpr std::size_t ipv6_header_bytes = 40;
inline constexpr std::size_t udp_header_bytes = 8;

inline constexpr std::uint16_t ipv4_ethertype = 0x0800;
inline constexpr std::uint16_t ipv6_ethertype = 0x86DD;

constexpr bool is_vlan_tag(std::uint16_t ethertype) noexcept {
  return ethertype == 0x8100 || ethertype == 0x88A8 || ethertype == 0x9100;
}

}  // namespace headrace::net::raw
