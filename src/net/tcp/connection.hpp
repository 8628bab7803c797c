#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "core/system.hpp"
#include "net/socket_address.hpp"

// TCP sockets that never block once they are made.
namespace headrace::net::tcp {

/// What a URI says of a connection.
struct Route {
  /// Takes the options that both ends have. Throws SetupError.
  explicit Route(Uri& uri);

  std::string text() const { return "tcp://" + address.text(); }

  SocketAddress address;
  std::optional<SocketAddress> local;
  /// How long the peer's machine may leave us unanswered.
  std::chrono::seconds timeout;
};

/// Both throw SetupError. `connect()` waits for the peer's machine to answer.
detail::Descriptor listen(const Route& route);
detail::Descriptor connect(const Route& route);

/// Empty, with errno set, if there is no connection to take.
detail::Descriptor accept(int listener, const Route& route, SocketAddress& peer) noexcept;

SocketAddress own_address(int socket) noexcept;

/// A socket-level option such as SO_ERROR, or 0.
int socket_option(int socket, int name) noexcept;

/// The cause of the errno `code` on a connection that was working, and the way out.
std::string explain_loss(int code, const Route& route);

}  // namespace headrace::net::tcp
