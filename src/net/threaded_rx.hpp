#pragma once

#include <memory>

#include "headrace/net/rx_queue.hpp"

namespace headrace::net {

/// A queue, and an engine that holds nothing else.
struct QueueWithEngine {
  std::unique_ptr<Engine> engine = std::make_unique<Engine>();
  std::unique_ptr<RxQueue> queue = {};
};

/// Runs `moved` on a thread pinned to `core`, and returns a queue on `engine` that gives the same
/// packets. They pass through a ring with no lock, but `drops()`, `max_backlog_bytes()` and
/// `report()` wait for the thread to finish a batch. Throws SetupError.
std::unique_ptr<RxQueue> run_on_thread(Engine& engine, QueueWithEngine moved, unsigned core);

/// Whether `queue` is one of those, and its thread has yet to find the source empty. Its ring may
/// then be empty for a moment while packets wait.
bool is_catching_up(const RxQueue& queue) noexcept;

}  // namespace headrace::net
