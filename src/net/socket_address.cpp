#include "net/socket_address.hpp"

#include <fmt/format.h>
#include <netdb.h>

#include <array>
#include <charconv>
#include <memory>

#include "core/system.hpp"
#include "core/text.hpp"
#include "headrace/core/error.hpp"

namespace headrace::net {
namespace {

[[noreturn]] void refuse(const Uri& uri, std::string_view why) {
  throw SetupError(fmt::format("cannot use the address {}: {}", detail::quote(uri.text()), why));
}

std::uint16_t parse_port(const Uri& uri, const std::string& text) {
  std::uint16_t port = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, port);
  if (error != std::errc{} || rest != end) {
    refuse(uri, fmt::format("its port is {}; write a number up to 65535", detail::quote(text)));
  }
  return port;
}

SocketAddress look_up(const Uri& uri, const std::string& host, bool v6_literal) {
  const addrinfo hints{.ai_flags = v6_literal ? AI_NUMERICHOST : 0,
                       .ai_family = v6_literal ? AF_INET6 : AF_UNSPEC,
                       .ai_socktype = SOCK_DGRAM};
  addrinfo* list = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), nullptr, &hints, &list); code != 0) {
    if (v6_literal) refuse(uri, "what is in brackets is no IPv6 address; write one such as [::1]");
    refuse(uri, fmt::format("cannot look up its host: {}; check the name, or give an IP address",
                            code == EAI_SYSTEM ? detail::error_text() : ::gai_strerror(code)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{list, ::freeaddrinfo};
  const addrinfo* chosen = list;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = list;
  SocketAddress address{};
  std::memcpy(&address, chosen->ai_addr, std::min<std::size_t>(chosen->ai_addrlen, sizeof address));
  return address;
}

}  // namespace

bool SocketAddress::is_multicast() const noexcept {
  return is_v6() ? IN6_IS_ADDR_MULTICAST(&v6.sin6_addr) : IN_MULTICAST(ntohl(v4.sin_addr.s_addr));
}

bool SocketAddress::is_wildcard() const noexcept {
  return is_v6() ? IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr) : v4.sin_addr.s_addr == INADDR_ANY;
}

std::string SocketAddress::text() const {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(&any, size_bytes(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return is_v6() ? fmt::format("[{}]:{}", host.data(), port())
                 : fmt::format("{}:{}", host.data(), port());
}

SocketAddress resolve(const Uri& uri) {
  const std::string_view authority = uri.authority();
  const std::size_t colon = authority.rfind(':');
  if (colon == std::string_view::npos || authority.ends_with(']')) {
    refuse(uri, fmt::format("it lacks a host or a port; write {}://HOST:PORT", uri.scheme()));
  }
  std::string_view host = authority.substr(0, colon);
  const bool v6_literal = host.starts_with('[') && host.ends_with(']');
  if (v6_literal) {
    host = host.substr(1, host.size() - 2);
  } else if (host.empty()) {
    refuse(uri, "it has no host; give one, or 0.0.0.0 or [::] to listen on every interface");
  } else if (host.find_first_of(":[]") != std::string_view::npos) {
    refuse(uri, fmt::format("an IPv6 address needs brackets; write it as in {}://[::1]:5000",
                            uri.scheme()));
  }
  const std::uint16_t port = htons(parse_port(uri, uri.authority().substr(colon + 1)));
  SocketAddress address = look_up(uri, std::string{host}, v6_literal);
  if (address.is_v6() && IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr)) {
    // Its packets are IPv4's, and so are their limits.
    sockaddr_in plain{.sin_family = AF_INET};
    std::memcpy(&plain.sin_addr, &address.v6.sin6_addr.s6_addr[12], sizeof plain.sin_addr);
    address.v4 = plain;
  }
  (address.is_v6() ? address.v6.sin6_port : address.v4.sin_port) = port;
  return address;
}

}  // namespace headrace::net
