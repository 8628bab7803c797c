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

std::string socket_name(const Ticket::Random& name) {
  return fmt::format("headrace-export-{:016x}{:016x}", name[0], name[1]);
}

bool admits_peer(Users users, int connection) noexcept {
  return users == Users::any || peer_credentials(connection).uid == ::geteuid();
}

}  // namespace headrace::detail
