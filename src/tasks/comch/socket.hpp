#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/system.hpp"
#include "headrace/tasks/comch.hpp"

// The channel's sockets: AF_UNIX, SOCK_SEQPACKET, in the abstract namespace, and never blocking.
namespace headrace::comch {

/// The first byte of each packet, so that an empty message differs from the end of the connection.
/// A server sends one of the first three, and then both ends send messages.
enum class Header : std::uint8_t { welcome = 1, other_user = 2, full = 3, message = 4 };

/// Both throw SetupError.
detail::Descriptor listen_at(std::string_view name);
detail::Descriptor connect_to(std::string_view name, bool allow_other_users);

/// Empty, with errno set, if there is no connection to take.
detail::Descriptor accept_from(int listener) noexcept;

/// Its user is nobody's, -1, if the kernel does not say.
Peer peer_of(int socket) noexcept;

/// Returns `ok`, `again`, `peer_gone` or `io_failed`. Requires at most `max_segments`.
Status send_packet(int socket, Header header, const Chain& body = {}) noexcept;

struct Packet {
  Status status = Status::ok;  ///< Or `again`, `peer_gone` or `io_failed`.
  Header header{};
  std::size_t body_bytes = 0;  ///< As sent: what did not fit is lost.
};

Packet receive_packet(int socket, std::span<std::byte> body) noexcept;
/// Requires at most `max_segments`.
Packet receive_packet(int socket, const Chain& body) noexcept;
/// Leaves the packet where it is.
Packet peek_packet(int socket) noexcept;

}  // namespace headrace::comch
