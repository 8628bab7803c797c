#pragma once

#include <atomic>
#include <cstdint>

#include "bench/remote/companion.hpp"
#include "bench/remote/wire.hpp"

namespace headrace::bench::remote {

/// The memory that a companion has left for all its clients.
using Budget = std::atomic<std::uint64_t>;

/// Answers one client until it leaves, and frees all that it was given. Throws Error if the client
/// breaks the protocol or falls silent.
void serve(Channel& channel, const net::SocketAddress& client, const CompanionOptions& options,
           Budget& budget);

}  // namespace headrace::bench::remote
