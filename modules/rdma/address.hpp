#pragma once

#include <rdma/rdma_cma.h>

#include <optional>

#include "domain.hpp"
#include "net/socket_address.hpp"

// From an address to the RDMA device that has it or reaches it. Everything here throws SetupError.
namespace headrace::rdma {

using EventChannel = Handle<rdma_event_channel, rdma_destroy_event_channel>;
using Id = Handle<rdma_cm_id, rdma_destroy_id>;

/// Where an end listens, or where it connects to.
struct Address {
  net::SocketAddress server{};
  std::optional<net::SocketAddress> local = {};
  bool listens = false;

  /// Takes the last of the URI's options, and refuses any others.
  static Address take(net::Uri& uri, bool listens);

  /// "rdma://192.0.2.1:5000".
  std::string text() const { return "rdma://" + server.text(); }
};

/// An identifier, and the port that it will use, which is up.
struct Bound {
  Id id;
  ibv_context* verbs = nullptr;
  std::uint8_t port = 0;
};

/// Reading it does not block.
EventChannel open_event_channel(const Address& address);

Bound listen_at(rdma_event_channel& events, const Address& address);

/// Waits for the route, for a few seconds at most. The server takes no part.
Bound find_route(rdma_event_channel& events, const Address& address);

net::SocketAddress to_socket_address(const sockaddr_storage& address) noexcept;

}  // namespace headrace::rdma
