#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "bench/lane.hpp"
#include "bench/run.hpp"

namespace headrace::bench {
namespace {

using namespace std::chrono_literals;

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

  /// Waits for the count to move. Timing from one such moment to another leaves out no part of a
  /// job, which matters where jobs are long or are counted in batches.
  void align() {
    const std::uint64_t before = latest_.counts.jobs;
    read_until([&] { return latest_.counts.jobs != before; });
  }

  /// The same at the end of a run, where a sender may have stopped. The wait is then not timed.
  Reading aligned_end() {
    const Reading before = latest_;
    const auto patience = std::clamp<Clock::duration>(2 * longest_gap_, 1s, stall_limit - 1s);
    const auto moved = [&] { return latest_.counts.jobs != before.counts.jobs; };
    read_until([&] { return moved() || latest_.time - moved_at_ > patience; });
    return moved() ? latest_ : before;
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
    if (reading.counts.jobs != latest_.counts.jobs) {
      if (latest_.counts.jobs != 0) longest_gap_ = std::max(longest_gap_, reading.time - moved_at_);
      moved_at_ = reading.time;
    }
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
  Clock::duration longest_gap_{0};  // From one move of the count to the next.
};

}  // namespace

Repeat run_resident(const RunSetup& setup) {
  const Pipeline::Link& link = setup.pipeline.links().front();
  Step& step = *link.step;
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
  const Reading end = counted_enough() ? now : watch.aligned_end();

  RunCounts counts{start.counts, since(start, end), to_seconds(end.time - start.time)};
  resident->stop();
  resident->report(setup.findings);
  step.after_run(counts, setup.findings);
  return {counts.timed.jobs, counts.timed.bytes, counts.timed.bytes, counts.seconds};
}

}  // namespace headrace::bench
