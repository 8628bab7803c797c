#pragma once

#include <atomic>
#include <span>

#include "bench/histogram.hpp"
#include "bench/job_pool.hpp"
#include "bench/result.hpp"

namespace headrace::bench {

/// What one timed run works with.
struct RunSetup {
  const Pipeline& pipeline;
  RunLimits limits;  ///< At least one is set.
  const std::atomic<bool>& interrupted;
  jobs::Messages& messages;
  Findings& findings;
};

/// One run on pinned threads, from `Step::before_run()` to `Step::after_run()`. `remote` has an
/// entry for each thread.
Repeat run_lanes(const RunSetup& setup, std::span<const Bytes> inputs,
                 std::span<const RemoteSides> remote, Histogram& latencies);

/// The same for a step that runs by itself.
Repeat run_resident(const RunSetup& setup);

/// Prints the rate since its last line, every `--rt-stats-interval`.
class LiveFigures {
 public:
  LiveFigures(const RunSetup& setup, Clock::time_point start);

  /// When the next line is due.
  Clock::time_point due() const noexcept;
  /// `counts` are those since the start.
  void show_if_due(const Counts& counts, Clock::time_point now);

 private:
  jobs::Messages& messages_;
  std::optional<std::chrono::nanoseconds> interval_;
  Clock::time_point start_;
  Clock::time_point shown_at_;
  Counts shown_;
};

inline double to_seconds(Clock::duration duration) noexcept {
  return std::chrono::duration<double>{duration}.count();
}

}  // namespace headrace::bench
