#pragma once

#include <cstddef>
#include <cstdint>

#include "headrace/net/packet.hpp"

namespace headrace::detail {

/// One of the regions that a pipeline reads payloads from.
using PoolId = std::uint16_t;

/// What is left to know of a packet once its header has been read.
struct Arrival {
  const std::byte* payload = nullptr;  ///< Set only if the packet fits the layout.
  net::PacketToken token = 0;
  PoolId pool = 0;
  std::uint8_t input = 0;
  bool lent = false;  ///< A window holds the packet, and its token with it.
};

}  // namespace headrace::detail
