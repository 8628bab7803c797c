#include "core/export_wire.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "core/arithmetic.hpp"

namespace headrace::detail {

std::uint64_t Ticket::expected_checksum() const noexcept {
  std::uint64_t sum = 0;
  for (const std::uint64_t word : {socket_name[0], socket_name[1], serial, secret[0], secret[1]}) {
    sum = splitmix64(sum, word);
  }
  return sum;
}

// A path that starts with a zero names no file, and goes with its socket.
SocketName::SocketName(const Ticket::Random& name) {
  const char* const end =
      fmt::format_to(&address.sun_path[1], "headrace-export-{:016x}{:016x}", name[0], name[1]);
  size_bytes = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
}

bool admits_peer(Users users, int connection) noexcept {
  if (users == Users::any) return true;
  ucred peer{};
  socklen_t size_bytes = sizeof peer;
  return ::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes) == 0 &&
         peer.uid == ::geteuid();
}

}  // namespace headrace::detail
