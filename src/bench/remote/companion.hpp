#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/system.hpp"
#include "jobs/envelope.hpp"
#include "jobs/outcome.hpp"
#include "net/tcp/connection.hpp"

namespace headrace::bench::remote {

/// The flags of `companion`, as docs/companion.md describes them.
struct CompanionOptions {
  std::string listen;  ///< ADDRESS:PORT
  std::optional<std::string> send_to;
  std::optional<std::string> receive_at;
  std::uint64_t max_memory_bytes = std::uint64_t{1} << 30;
  std::chrono::nanoseconds timeout = std::chrono::seconds{10};
};

/// The far side of `bench`: it lends memory and runs the far ends of links, for clients over TCP.
class CompanionJob {
 public:
  static constexpr std::size_t max_clients = 32;

  /// Listens. Throws SetupError.
  explicit CompanionJob(const CompanionOptions& options);

  /// Serves until stopped.
  void run(jobs::Messages& messages);

  /// Safe on any thread and in a signal handler.
  void stop() noexcept;

  void add_results(jobs::Envelope& envelope) const;

 private:
  CompanionOptions options_;
  net::tcp::Route route_;
  detail::Descriptor listener_;
  detail::Descriptor bell_;  // Rung by `stop()`, and by a session that ends.
  std::atomic<bool> stopping_ = false;
  std::uint64_t clients_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace headrace::bench::remote
