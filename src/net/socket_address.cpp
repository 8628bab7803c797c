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

std::uint16_t parse_port(const Uri& uri, std::string_view text) {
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
    if (v6_literal) {
      refuse(uri,
             fmt::format("{} is no IPv6 address; write one such as [::1]", detail::quote(host)));
    }
    refuse(uri, fmt::format("cannot look up the host {}: {}; check the name, or give an IP address",
                            detail::quote(host),
                            code == EAI_SYSTEM ? detail::error_text() : ::gai_strerror(code)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{list, ::freeaddrinfo};
  const addrinfo* chosen = list;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = list;
  SocketAddress address{};
  std::memcpy(&address, chosen->ai_addr, std::min<std::size_t>(chosen->ai_addrlen, sizeof address));
  if (address.is_v6() && IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr)) {
    // Its packets are IPv4's, and so are their limits.
    sockaddr_in plain{.sin_family = AF_INET};
    std::memcpy(&plain.sin_addr, &address.v6.sin6_addr.s6_addr[12], sizeof plain.sin_addr);
    address.v4 = plain;
  }
  return address;
}

bool in_brackets(std::string_view host) { return host.starts_with('[') && host.ends_with(']'); }

/// Where the port of HOST:PORT or [IPV6]:PORT starts. A bare IPv6 address has none.
std::size_t find_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const bool found = colon != std::string_view::npos &&
                     (text.find(':') == colon || in_brackets(text.substr(0, colon)));
  return found ? colon + 1 : std::string_view::npos;
}

}  // namespace

bool SocketAddress::is_multicast() const noexcept {
  return is_v6() ? IN6_IS_ADDR_MULTICAST(&v6.sin6_addr) : IN_MULTICAST(ntohl(v4.sin_addr.s_addr));
}

bool SocketAddress::is_wildcard() const noexcept {
  return is_v6() ? IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr) : v4.sin_addr.s_addr == INADDR_ANY;
}

std::string SocketAddress::text() const {
  return is_v6() ? fmt::format("[{}]:{}", host(), port()) : fmt::format("{}:{}", host(), port());
}

std::string SocketAddress::host() const {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(&any, size_bytes(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

SocketAddress resolve(const Uri& uri) {
  const std::string_view authority = uri.authority();
  const std::size_t colon = authority.rfind(':');
  if (colon == std::string_view::npos || authority.ends_with(']')) {
    refuse(uri, fmt::format("it lacks a host or a port; write {}://HOST:PORT", uri.scheme()));
  }
  const std::string_view host = authority.substr(0, colon);
  if (host.empty()) {
    refuse(uri, "it has no host; give one, or 0.0.0.0 or [::] to listen on every interface");
  }
  if (!in_brackets(host) && host.find_first_of(":[]") != std::string_view::npos) {
    refuse(uri, fmt::format("an IPv6 address needs brackets; write it as in {}://[::1]:5000",
                            uri.scheme()));
  }
  const std::uint16_t port = parse_port(uri, authority.substr(colon + 1));
  SocketAddress address = resolve_host(uri, host);
  address.set_port(port);
  return address;
}

SocketAddress resolve_host(const Uri& uri, std::string_view host) {
  if (host.empty()) refuse(uri, "an address in it is empty; write one such as 192.0.2.1");
  if (find_port(host) != std::string_view::npos) {
    refuse(uri, fmt::format("{} takes no port; write the address alone", detail::quote(host)));
  }
  if (in_brackets(host)) return look_up(uri, std::string{host.substr(1, host.size() - 2)}, true);
  return look_up(uri, std::string{host}, host.find(':') != std::string_view::npos);
}

std::optional<SocketAddress> take_host(Uri& uri, std::string_view key) {
  const auto value = uri.take(key);
  if (!value) return std::nullopt;
  return resolve_host(uri, *value);
}

std::optional<SocketAddress> take_local(Uri& uri) {
  const auto value = uri.take("local");
  if (!value) return std::nullopt;
  const std::string_view text = *value;
  const std::size_t port_at = find_port(text);
  if (port_at == std::string_view::npos) return resolve_host(uri, text);
  SocketAddress address = resolve_host(uri, text.substr(0, port_at - 1));
  address.set_port(parse_port(uri, text.substr(port_at)));
  return address;
}

void check_local(const SocketAddress& local, const SocketAddress& destination) {
  if (local.is_v6() != destination.is_v6() || local.is_multicast()) {
    throw SetupError(
        fmt::format("cannot send from {} to {}; give `local` an IPv{} address of this machine",
                    local.host(), destination.text(), destination.is_v6() ? 6 : 4));
  }
}

void bind_local(int socket, const SocketAddress& local, const SocketAddress& destination) {
  check_local(local, destination);
  if (::bind(socket, &local.any, local.size_bytes()) != 0) {
    const std::string why = explain_bind_error(errno, local);
    throw SetupError(fmt::format("cannot send from {}: {}",
                                 local.port() == 0 ? local.host() : local.text(), why));
  }
}

std::string explain_bind_error(int code, const SocketAddress& address) {
  switch (code) {
    case EADDRINUSE:
      return fmt::format(
          "the port is in use; choose another, or see what holds it with `ss -atupn sport = :{}`",
          address.port());
    case EADDRNOTAVAIL:
      return "this machine has no such address; give one that `ip address` lists, or 0.0.0.0 or "
             "[::] for all of them";
    case EACCES:
      return "the port is privileged; choose one from 1024 up, or allow it with `sudo sysctl -w "
             "net.ipv4.ip_unprivileged_port_start=" +
             std::to_string(address.port()) + "`";
    default:
      return detail::error_text(code) +
             "; check the address (a link-local one needs its interface, as in [fe80::1%eth0])";
  }
}

}  // namespace headrace::net
