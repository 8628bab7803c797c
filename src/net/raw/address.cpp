#include "net/raw/address.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cstring>

namespace headrace::net::raw {

std::optional<MacAddress> parse_mac(const std::string& text) {
  MacAddress address{};
  if (text.size() != 3 * address.size() - 1) return std::nullopt;
  for (std::size_t index = 0; index < address.size(); ++index) {
    const char* const digits = &text[3 * index];
    if (index != 0 && digits[-1] != ':') return std::nullopt;
    if (std::from_chars(digits, digits + 2, address[index], 16).ptr != digits + 2) {
      return std::nullopt;
    }
  }
  return address;
}

std::string to_text(const IpAddress& address) { return to_socket_address({address}).host(); }

std::string to_text(const MacAddress& address) {
  return fmt::format("{:02x}", fmt::join(address, ":"));
}

SocketAddress to_socket_address(const Endpoint& endpoint) noexcept {
  SocketAddress address{};
  if (is_ipv4(endpoint.address)) {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&address.v4.sin_addr, &endpoint.address[ipv4_offset], sizeof address.v4.sin_addr);
  } else {
    address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    std::memcpy(&address.v6.sin6_addr, endpoint.address.data(), sizeof address.v6.sin6_addr);
  }
  return address;
}

}  // namespace headrace::net::raw
