#pragma once

#include <cstdint>
#include <span>

#include "net/udp/socket.hpp"

namespace headrace::net {

/// What chooses a datagram's queue.
enum class Spread : std::uint8_t {
  flow,    ///< A hash of its addresses and ports.
  cpu,     ///< The CPU on which the kernel received it, modulo the queues.
  packet,  ///< Chance.
};

/// Binds sockets to their one unicast address, on a port that nothing else holds, so that each
/// datagram goes to one of them. Throws SetupError.
void bind_group(std::span<UdpSocket> sockets, Spread spread);

}  // namespace headrace::net
