#include "bench/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <latch>
#include <mutex>
#include <thread>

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

/// A resident's counts, and when they were read.
struct Reading {
  Counts counts;
  Clock::time_point time;
};

Counts since(const Reading& start, const Reading& end) noexcept {
  return {end.counts.jobs - start.counts.jobs, end.counts.bytes - start.counts.bytes};
}

class ResidentWatch {
 public:
  ResidentWatch(const RunSetup& setup, Resident& resident)
      : setup_(setup), resident_(resident), latest_{resident.counts(), Clock::now()} {}

  const Reading& latest() const noexcept { return latest_; }

  template <typename Predicate>
  void read_until(Predicate done) {
    while (!done() && !setup_.interrupted) read();
  }

  /// Waits a little for the count to move. Timing from one such moment to another leaves out no
  /// part of a job, which matters where jobs are long or are counted in batches.
  void align() {
    const Reading before = latest_;
    read_until([&] {
      return latest_.counts.jobs != before.counts.jobs || latest_.time - before.time > 1s;
    });
  }

 private:
  void read() {
    std::this_thread::sleep_for(1ms);
    // A reading during which this thread lost its core would belong to no one moment.
    Reading reading;
    for (int tries = 0; tries < 3; ++tries) {
      const Clock::time_point before = Clock::now();
      reading = {resident_.counts(), Clock::now()};
      if (reading.time - before < 1ms) break;
    }
    const std::string& name = setup_.pipeline.links().front().type->name;
    if (reading.counts.jobs < latest_.counts.jobs || reading.counts.bytes < latest_.counts.bytes) {
      throw Error(fmt::format("the counts of {} went down; it must only add to them", name));
    }
    if (reading.counts.jobs != latest_.counts.jobs) moved_at_ = reading.time;
    if (reading.time - moved_at_ > stall_limit) {
      throw Error(fmt::format("{} counted no job in {} s; check its device or its far end", name,
                              stall_limit.count()));
    }
    latest_ = reading;
  }

  const RunSetup& setup_;
  Resident& resident_;
  Reading latest_;
  Clock::time_point moved_at_ = latest_.time;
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

Repeat run_resident(const RunSetup& setup) {
  Step& step = *setup.pipeline.links().front().step;
  step.before_run();
  const std::unique_ptr<Resident> resident = step.launch();
  ResidentWatch watch{setup, *resident};
  const Reading& now = watch.latest();
  // Its own set-up, or the wait for a sender, is no part of the work.
  watch.read_until([&] { return now.counts.jobs != 0; });
  const Clock::time_point began = now.time;
  watch.read_until([&] {
    return now.counts.jobs >= setup.pipeline.point().options.warm_up_jobs || now.time - began > 1s;
  });
  watch.align();

  const Reading start = now;
  const RunLimits& limits = setup.limits;
  LiveFigures live{setup, start.time};
  const auto counted_enough = [&] {
    const Counts done = since(start, now);
    return (limits.jobs && done.jobs >= *limits.jobs) ||
           (limits.bytes && done.bytes >= *limits.bytes);
  };
  watch.read_until([&] {
    live.show_if_due(since(start, now), now.time);
    if (!limits.duration && !limits.jobs && now.counts.bytes == start.counts.bytes &&
        now.time - start.time > 1s) {
      throw Error(
          "--run-limit-bytes cannot be reached, since no bytes are counted; limit the time");
    }
    return counted_enough() || (limits.duration && now.time - start.time >= *limits.duration);
  });
  if (!counted_enough()) watch.align();

  RunCounts counts{start.counts, since(start, now), to_seconds(now.time - start.time)};
  resident->stop();
  resident->report(setup.findings);
  step.after_run(counts, setup.findings);
  return {counts.timed.jobs, counts.timed.bytes, counts.timed.bytes, counts.seconds};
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
