#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/system.hpp"
#include "headrace/tasks/comch.hpp"

// The channel's sockets: AF_UNIX, SOCK_SEQPACKET, in the abstract namespace, and never blocking.
namespace headrace::comch {

/// A server's first packet is one of these. Every other packet is a message, with no header: one
/// would misalign the kernel's copies, and need the slower calls that gather.
enum class Answer : std::uint8_t { welcome = 1, other_user = 2, full = 3 };

/// Both throw SetupError.
detail::Descriptor listen_at(std::string_view name);
detail::Descriptor connect_to(std::string_view name, bool allow_other_users);

/// Empty, with errno set, if there is no connection to take.
detail::Descriptor accept_from(int listener) noexcept;

/// Its user is nobody's, -1, if the kernel does not say.
Peer peer_of(int socket) noexcept;

/// Return `ok`, `again`, `peer_gone` or `io_failed`.
Status send_packet(int socket, std::span<const std::byte> from) noexcept;
Status send_packet(int socket, const Chain& from) noexcept;

struct Packet {
  Status status = Status::ok;  ///< Or `again`, `peer_gone` or `io_failed`.
  std::size_t size_bytes = 0;  ///< As sent: what did not fit is lost.
};

Packet receive_packet(int socket, std::span<std::byte> to) noexcept;
Packet receive_packet(int socket, const Chain& to) noexcept;
/// Leaves the packet where it is.
Packet peek_packet(int socket) noexcept;

}  // namespace headrace::comch
