#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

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
  void set_port(std::uint16_t port) noexcept {
    (is_v6() ? v6.sin6_port : v4.sin_port) = htons(port);
  }
  bool is_multicast() const noexcept;
  /// 0.0.0.0 or [::].
  bool is_wildcard() const noexcept;

  /// "127.0.0.1:5000", "[::1]:5000".
  std::string text() const;
  /// "127.0.0.1", "::1".
  std::string host() const;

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

/// Reads `host`, a part of the URI with no port: a name, an IPv4 address, or an IPv6 one with or
/// without brackets. The port is 0. Throws SetupError.
SocketAddress resolve_host(const Uri& uri, std::string_view host);

/// Takes an option whose value is as for `resolve_host()`.
std::optional<SocketAddress> take_host(Uri& uri, std::string_view key);

/// Takes the option `local=HOST[:PORT]`, a sender's own address. Throws SetupError.
std::optional<SocketAddress> take_local(Uri& uri);

/// Throws SetupError unless `local` is an address from which `destination` could be sent to.
void check_local(const SocketAddress& local, const SocketAddress& destination);

/// Checks `local`, and binds a socket for `destination` to it. Throws SetupError.
void bind_local(int socket, const SocketAddress& local, const SocketAddress& destination);

/// The cause of the errno `code` from binding to `address`, and the way out.
std::string explain_bind_error(int code, const SocketAddress& address);

}  // namespace headrace::net
