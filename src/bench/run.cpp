#include "bench/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <latch>
#include <mutex>

#include "bench/crew.hpp"
#include "bench/lane.hpp"

namespace headrace::bench {
namespace {

using namespace std::chrono_literals;

/// The threads of one run, and their lanes.
class LaneRun {
 public:
  explicit LaneRun(const RunSetup& setup)
      : setup_(setup),
        lanes_(setup.pipeline.point().cores.size()),
        crew_(setup.pipeline.point().cores) {}
  LaneRun(const LaneRun&) = delete;
  LaneRun& operator=(const LaneRun&) = delete;

  ~LaneRun() {
    stop_ = true;
    crew_.wait();
    crew_.start([this](std::size_t thread) { lanes_[thread].reset(); });
    crew_.wait();
  }

  void open(std::span<const Bytes> inputs, std::span<const RemoteSides> remote) {
    crew_.run([&](std::size_t thread) {
      lanes_[thread] =
          std::make_unique<Lane>(setup_.pipeline, thread, inputs, remote[thread], stop_);
    });
  }

  void warm_up() {
    crew_.start([this](std::size_t thread) {
      lanes_[thread]->warm_up(setup_.pipeline.point().options.warm_up_jobs);
    });
    supervise(Clock::time_point::max(), nullptr);
  }

  void time() {
    crew_.start([this](std::size_t thread) {
      lanes_[thread]->begin(share(setup_.limits.jobs, thread), share(setup_.limits.bytes, thread));
      begun_.count_down();
      lanes_[thread]->run();
    });
    begun_.wait();
    const Clock::time_point start = Clock::now();
    LiveFigures live{setup_, start};
    supervise(setup_.limits.duration ? start + *setup_.limits.duration : Clock::time_point::max(),
              &live);
  }

  void check() {
    crew_.run([this](std::size_t thread) { lanes_[thread]->settle(); });
    std::mutex one_at_a_time;
    crew_.run([&](std::size_t thread) {
      Findings checked;
      lanes_[thread]->check(checked);
      const std::scoped_lock lock{one_at_a_time};
      if (checked.verified == true) setup_.findings.pass();
      if (checked.verified == false) setup_.findings.fail(checked.first_failure);
      for (const auto& [name, count] : checked.counts) setup_.findings.counts[name] += count;
      lanes_[thread]->report(setup_.findings);
    });
  }

  Repeat conclude(Histogram& latencies) const {
    RunCounts counts{.timed = progress()};
    Histogram own{setup_.pipeline.point().options.buckets};
    std::uint64_t output_bytes = 0;
    Clock::time_point began = Clock::time_point::max();
    Clock::time_point ended = Clock::time_point::min();
    for (const auto& lane : lanes_) {
      counts.warm_up.jobs += lane->warm_up_counts().jobs;
      counts.warm_up.bytes += lane->warm_up_counts().bytes;
      output_bytes += lane->output_bytes();
      began = std::min(began, lane->began());
      ended = std::max(ended, lane->ended());
      own.add(lane->latencies());
    }
    counts.seconds = to_seconds(ended - began);
    const std::uint64_t jobs_here = counts.timed.jobs;
    for (const Pipeline::Link& link : setup_.pipeline.links()) {
      link.step->after_run(counts, setup_.findings);
    }
    if (counts.timed.jobs != jobs_here) output_bytes = counts.timed.bytes;  // A far end's figures.
    latencies.add(own);
    return {counts.timed.jobs, counts.timed.bytes, output_bytes, counts.seconds,
            own.empty() ? std::nullopt : std::optional{own.percentile(50)}};
  }

 private:
  std::optional<std::uint64_t> share(std::optional<std::uint64_t> total,
                                     std::size_t thread) const noexcept {
    if (!total) return std::nullopt;
    return *total / lanes_.size() + (thread < *total % lanes_.size() ? 1 : 0);
  }

  Counts progress() const noexcept {
    Counts sum;
    for (const auto& lane : lanes_) {
      sum.jobs += lane->progress().jobs;
      sum.bytes += lane->progress().bytes;
    }
    return sum;
  }

  /// Keeps the time for the lanes, so that they need not read the clock.
  void supervise(Clock::time_point deadline, LiveFigures* live) {
    while (!stop_ && !crew_.wait_until(std::min({Clock::now() + 50ms, deadline,
                                                 live != nullptr ? live->due() : deadline}))) {
      const Clock::time_point now = Clock::now();
      if (now >= deadline || setup_.interrupted || crew_.failed()) stop_ = true;
      if (live != nullptr) live->show_if_due(progress(), now);
    }
    crew_.finish();
  }

  const RunSetup& setup_;
  std::atomic<bool> stop_ = false;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::latch begun_{static_cast<std::ptrdiff_t>(lanes_.size())};
  Crew crew_;
};

}  // namespace

Repeat run_lanes(const RunSetup& setup, std::span<const Bytes> inputs,
                 std::span<const RemoteSides> remote, Histogram& latencies) {
  for (const Pipeline::Link& link : setup.pipeline.links()) link.step->before_run();
  LaneRun run{setup};
  run.open(inputs, remote);
  for (const Pipeline::Link& link : setup.pipeline.links()) link.step->all_open();
  run.warm_up();
  run.time();
  run.check();
  return run.conclude(latencies);
}

LiveFigures::LiveFigures(const RunSetup& setup, Clock::time_point start)
    : messages_(setup.messages),
      interval_(setup.pipeline.point().options.live_interval),
      start_(start),
      shown_at_(start) {}

Clock::time_point LiveFigures::due() const noexcept {
  return interval_ ? shown_at_ + *interval_ : Clock::time_point::max();
}

void LiveFigures::show_if_due(const Counts& counts, Clock::time_point now) {
  if (now < due()) return;
  const Repeat lately{.jobs = counts.jobs - shown_.jobs,
                      .bytes = counts.bytes - shown_.bytes,
                      .seconds = to_seconds(now - shown_at_)};
  messages_.note(fmt::format("{:8.3f} s  {:12.0f} jobs/s  {:9.3f} Gb/s", to_seconds(now - start_),
                             lately.ops_per_second(), lately.gbps()));
  shown_ = counts;
  shown_at_ = now;
}

}  // namespace headrace::bench
