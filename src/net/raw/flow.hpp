#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "headrace/net/rx_queue.hpp"
#include "net/raw/address.hpp"
#include "net/uri.hpp"

// The options that the transports of raw Ethernet frames share. Both functions throw SetupError.
namespace headrace::net::raw {

/// The UDP datagrams that a receiver takes. Its addresses are of one version of IP.
struct Flow {
  std::uint16_t port = 0;
  std::optional<IpAddress> address;  ///< Our own.
  std::optional<IpAddress> group;
  std::optional<IpAddress> source;  ///< The only sender.
  bool checksum = false;            ///< Whether checksums are checked.

  /// What a packet must be sent to. Without it, any address.
  const std::optional<IpAddress>& destination() const noexcept { return group ? group : address; }

  /// The options that choose it: "port=5000&group=239.1.1.1".
  std::string query() const;
  /// The same, for tcpdump: "udp dst port 5000 and dst host 239.1.1.1".
  std::string capture_filter() const;
};

/// Takes `port` (or `options.port`), `address`, `group`, `source` and `checksum`.
Flow take_flow(Uri& uri, const RxOptions& options);

/// Where a sender's datagrams go. Its addresses are of one version of IP.
struct Route {
  Endpoint to;
  std::optional<IpAddress> local;
  std::optional<std::uint16_t> local_port;
  /// The next hop's. Known for a multicast group, and otherwise only if given.
  std::optional<MacAddress> mac;
  std::uint8_t ttl = 64;  ///< 1 for a group, unless given.
  bool checksum = true;   ///< Whether UDP's is computed. Always over IPv6.
};

/// Takes `to` (required), `local`, `mac`, `ttl` and `checksum`.
Route take_route(Uri& uri);

}  // namespace headrace::net::raw
