#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <span>
#include <string_view>

#include "core/system.hpp"

// Sockets between the processes of one machine: SOCK_SEQPACKET, never blocking, and in the abstract
// namespace, where a name is no file and ends with its socket. What fails here sets errno.
namespace headrace::detail {

inline constexpr std::size_t max_unix_name_bytes = sizeof sockaddr_un::sun_path - 1;
inline constexpr std::size_t max_attached_files = 4;

/// These are empty if they fail.
Descriptor open_unix_socket() noexcept;
Descriptor listen_unix(std::string_view name) noexcept;
Descriptor accept_unix(int listener) noexcept;

/// EAGAIN means that too many wait for the listener, and ECONNREFUSED that there is none.
bool connect_unix(int socket, std::string_view name) noexcept;

/// Of the other end, when it connected or listened. The user is -1 if the kernel does not say.
ucred peer_credentials(int socket) noexcept;

/// Sends one packet, with at most `max_attached_files`.
bool send_with_files(int socket, std::span<const std::byte> packet,
                     std::span<const int> files) noexcept;

struct Attached {
  ssize_t packet_bytes = -1;  ///< As sent. 0 at the end, and negative for a failure.
  std::size_t files = 0;
  bool files_cut = false;  ///< More were sent than fit, or than this process may open.
};

Attached receive_with_files(int socket, std::span<std::byte> packet,
                            std::span<Descriptor, max_attached_files> files) noexcept;

}  // namespace headrace::detail
