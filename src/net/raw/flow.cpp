#include "net/raw/flow.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace headrace::net::raw {
namespace {

using detail::quote;

[[noreturn]] void refuse(const Uri& uri, std::string_view key, std::string_view value,
                         std::string_view expected) {
  throw SetupError(fmt::format("the option '{}' of {} is {}; write {}", key, quote(uri.text()),
                               quote(value), expected));
}

enum class Kind : std::uint8_t { host, group };

bool is_kind(const IpAddress& address, Kind kind) noexcept {
  return address != IpAddress{} && address != ipv4_prefix &&
         is_multicast(address) == (kind == Kind::group);
}

std::optional<IpAddress> take_ip(Uri& uri, std::string_view key, Kind kind) {
  const auto host = take_host(uri, key);
  if (!host) return std::nullopt;
  const IpAddress address = host->endpoint().address;
  if (is_kind(address, kind)) return address;
  refuse(uri, key, host->host(),
         kind == Kind::group ? "a multicast address, such as 239.1.1.1"
                             : "one host's IP address, such as 10.0.0.2");
}

void require_one_version(const Uri& uri, const std::optional<IpAddress>& first,
                         const std::optional<IpAddress>& second) {
  if (!first || !second || is_ipv4(*first) == is_ipv4(*second)) return;
  throw SetupError(fmt::format("{} has both {} and {}; give only IPv4 or only IPv6 addresses",
                               quote(uri.text()), to_text(*first), to_text(*second)));
}

std::uint16_t take_port(Uri& uri, const RxOptions& options) {
  const auto given = uri.take_count("port");
  if (!given && !options.port) {
    throw SetupError(fmt::format("{} needs the UDP port to take; write {}://{}?port=5000",
                                 quote(uri.text()), uri.scheme(), uri.authority()));
  }
  if (given && options.port && *given != *options.port) {
    throw SetupError(fmt::format("{} has the port {} and --port is {}; keep one", quote(uri.text()),
                                 *given, *options.port));
  }
  const std::uint64_t port = given ? *given : *options.port;
  if (port == 0 || port > 65535) refuse(uri, "port", std::to_string(port), "1 to 65535");
  return static_cast<std::uint16_t>(port);
}

std::optional<Endpoint> parse_endpoint(const std::string& text) try {
  return resolve(Uri{"udp://" + text}).endpoint();
} catch (const SetupError&) {
  return std::nullopt;
}

Endpoint take_destination(Uri& uri) {
  const auto text = uri.take("to");
  if (!text) {
    throw SetupError(fmt::format("{} needs a destination; write {}://{}?to=HOST:PORT",
                                 quote(uri.text()), uri.scheme(), uri.authority()));
  }
  const auto to = parse_endpoint(*text);
  if (to && to->port != 0 && (is_kind(to->address, Kind::host) || is_multicast(to->address))) {
    return *to;
  }
  refuse(uri, "to", *text, "a known host and a port, such as 10.0.0.2:5000 or [fd00::2]:5000");
}

}  // namespace

std::string Flow::query() const {
  std::string text = fmt::format("port={}", port);
  if (address) text += "&address=" + to_text(*address);
  if (group) text += "&group=" + to_text(*group);
  if (source) text += "&source=" + to_text(*source);
  return text;
}

std::string Flow::capture_filter() const {
  std::string text = fmt::format("udp dst port {}", port);
  if (destination()) text += " and dst host " + to_text(*destination());
  if (source) text += " and src host " + to_text(*source);
  return text;
}

Flow take_flow(Uri& uri, const RxOptions& options) {
  const Flow flow{.port = take_port(uri, options),
                  .address = take_ip(uri, "address", Kind::host),
                  .group = take_ip(uri, "group", Kind::group),
                  .source = take_ip(uri, "source", Kind::host),
                  .checksum = uri.take_switch("checksum").value_or(false)};
  require_one_version(uri, flow.address, flow.group);
  require_one_version(uri, flow.destination(), flow.source);
  return flow;
}

Route take_route(Uri& uri) {
  Route route{.to = take_destination(uri)};
  if (const auto local = take_local(uri)) {
    route.local = local->endpoint().address;
    if (local->port() != 0) route.local_port = local->port();
    if (!is_kind(*route.local, Kind::host)) {
      refuse(uri, "local", local->host(), "the sender's address, such as 10.0.0.1");
    }
  }
  require_one_version(uri, route.to.address, route.local);

  if (is_multicast(route.to.address)) {
    route.mac = multicast_mac(route.to.address);
    route.ttl = 1;
  }
  if (const auto text = uri.take("mac")) {
    route.mac = parse_mac(*text);
    if (!route.mac) refuse(uri, "mac", *text, "an Ethernet address, such as 02:00:00:00:00:02");
  }
  if (const auto ttl = uri.take_count("ttl")) {
    if (*ttl == 0 || *ttl > 255) refuse(uri, "ttl", std::to_string(*ttl), "1 to 255");
    route.ttl = static_cast<std::uint8_t>(*ttl);
  }
  route.checksum = uri.take_switch("checksum").value_or(true);
  if (!route.checksum && !is_ipv4(route.to.address)) {
    throw SetupError(fmt::format("{} turns off a checksum that IPv6 requires; leave out 'checksum'",
                                 quote(uri.text())));
  }
  return route;
}

}  // namespace headrace::net::raw
