#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bench/histogram.hpp"
#include "bench/job_pool.hpp"

namespace headrace::bench {

/// A run in which nothing finishes for this long fails.
inline constexpr std::chrono::seconds stall_limit{10};

/// One thread's copy of a pipeline. Its jobs are numbered as they enter, and number n uses entry
/// n mod the pool's size. Everything but `progress()` belongs to that thread while it works.
class Lane {
 public:
  /// Opens the stages. Once `stop` is set, it lets in no more jobs.
  Lane(const Pipeline& pipeline, std::size_t thread, std::span<const Bytes> inputs,
       const RemoteSides& remote, const std::atomic<bool>& stop);

  void warm_up(std::uint64_t jobs);

  /// Starts the clock. The limits are this thread's share.
  void begin(std::optional<std::uint64_t> jobs, std::optional<std::uint64_t> bytes);
  /// Runs until a limit, or until stopped.
  void run();

  void settle();
  /// Checks each job that the timed run was the last to write.
  void check(Findings& findings) const;
  void report(Findings& findings);

  /// What has passed through since the warm-up. Safe on any thread.
  Counts progress() const noexcept {
    return {shown_jobs_.load(std::memory_order_relaxed),
            shown_bytes_.load(std::memory_order_relaxed)};
  }
  const Counts& warm_up_counts() const noexcept { return warm_up_; }
  std::uint64_t output_bytes() const noexcept { return output_bytes_; }
  Clock::time_point began() const noexcept { return began_; }
  Clock::time_point ended() const noexcept { return ended_; }
  const Histogram& latencies() const noexcept { return latencies_; }

 private:
  struct Station {
    std::unique_ptr<Stage> stage;
    std::span<Job> jobs;
    // Counts of jobs, and where in `jobs` the next of each is.
    std::uint64_t started = 0;
    std::uint64_t finished = 0;
    std::size_t start_at = 0;
    std::size_t finish_at = 0;
  };

  std::uint64_t retired() const noexcept { return stations_.back().finished; }
  std::uint64_t jobs_for(std::uint64_t bytes) const noexcept;
  bool pass_through(std::uint64_t end);
  void drain();
  bool pump(std::uint64_t end);
  void start_jobs(Station& station, std::uint64_t end);
  bool finish_jobs(std::size_t link);
  void wait_a_moment();

  const Pipeline& pipeline_;
  const std::atomic<bool>& stop_;
  std::size_t depth_;
  JobPool pool_;
  Engine engine_;
  std::vector<Station> stations_;

  std::uint64_t end_ = 0;  // The number after the last job to be timed.
  Counts warm_up_;
  std::uint64_t input_bytes_ = 0;
  std::uint64_t output_bytes_ = 0;
  Clock::time_point began_;
  Clock::time_point ended_;
  std::optional<Clock::time_point> cut_short_at_;  // The last job of a source that fell silent.
  Histogram latencies_;

  std::uint64_t idle_polls_ = 0;
  Clock::time_point idle_since_;

  std::atomic<std::uint64_t> shown_jobs_ = 0;
  std::atomic<std::uint64_t> shown_bytes_ = 0;
};

}  // namespace headrace::bench
