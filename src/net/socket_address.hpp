#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "headrace/net/packet.hpp"
#include "net/uri.hpp"

namespace headrace::net {

/// An IPv4 or IPv6 address and port, as the socket calls take it.
union SocketAddress {
  sockaddr_in6 v6;  // First, so that `{}` zeroes all of it.
  sockaddr_in v4;
  sockaddr any;

  bool is_v6() const noexcept { return any.sa_family == AF_INET6; }
  socklen_t size_bytes() const noexcept { return is_v6() ? sizeof v6 : sizeof v4; }
  std::uint16_t port() const noexcept { return ntohs(is_v6() ? v6.sin6_port : v4.sin_port); }
  bool is_multicast() const noexcept;
  /// 0.0.0.0 or [::].
  bool is_wildcard() const noexcept;

  /// "127.0.0.1:5000", "[::1]:5000".
  std::string text() const;

  Endpoint endpoint() const noexcept {
    Endpoint endpoint{.port = port()};
    if (is_v6()) {
      std::memcpy(endpoint.address.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    } else {
      endpoint.address[10] = endpoint.address[11] = 0xFF;
      std::memcpy(&endpoint.address[12], &v4.sin_addr, sizeof v4.sin_addr);
    }
    return endpoint;
  }
};

/// Reads the URI's HOST:PORT or [IPV6]:PORT. A name with both kinds of address gives its first IPv4
/// one, so that two ends agree. Throws SetupError.
SocketAddress resolve(const Uri& uri);

}  // namespace headrace::net
