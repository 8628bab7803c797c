#include "bench/lane.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

namespace headrace::bench {
namespace {

/// More jobs than any run reaches, and far enough from overflow to add to.
constexpr std::uint64_t endless = std::uint64_t{1} << 62;
constexpr std::chrono::milliseconds source_grace{100};
constexpr std::uint64_t polls_between_yields = 256;

}  // namespace

Lane::Lane(const Pipeline& pipeline, std::size_t thread, std::span<const Bytes> inputs,
           const RemoteSides& remote, const std::atomic<bool>& stop)
    : pipeline_(pipeline),
      stop_(stop),
      depth_(std::min(pipeline.job_count(), pipeline.point().options.task_pool_size)),
      pool_(pipeline, inputs, remote),
      latencies_(pipeline.point().options.buckets) {
  for (const Pipeline::Link& link : pipeline.links()) {
    const std::span<Job> jobs = pool_.at(stations_.size());
    stations_.push_back(
        {link.step->open({engine_, thread, jobs, depth_, link.input_bytes, link.output_bytes}),
         jobs});
  }
}

void Lane::warm_up(std::uint64_t jobs) {
  if (jobs != 0) pass_through(std::min(jobs, endless));
  warm_up_ = {retired(), input_bytes_};
  shown_jobs_ = shown_bytes_ = input_bytes_ = output_bytes_ = 0;
  pool_.poison();
  for (const Station& station : stations_) station.stage->warmed_up();
}

std::uint64_t Lane::jobs_for(std::uint64_t bytes) const noexcept {
  const Station& first = stations_.front();
  const auto size_of = [&](std::uint64_t number) {
    return pipeline_.point().has_source ? pipeline_.links().front().input_bytes
                                        : first.jobs[number % first.jobs.size()].input.size_bytes();
  };
  std::uint64_t pool_bytes = 0;
  for (std::size_t job = 0; job < first.jobs.size(); ++job) pool_bytes += size_of(job);
  std::uint64_t jobs = bytes / pool_bytes * first.jobs.size();
  for (std::uint64_t rest = 0; rest < bytes % pool_bytes; ++jobs) rest += size_of(retired() + jobs);
  return jobs;
}

void Lane::begin(std::optional<std::uint64_t> jobs, std::optional<std::uint64_t> bytes) {
  const std::uint64_t limit =
      std::min({jobs.value_or(endless), bytes ? jobs_for(*bytes) : endless, endless});
  const bool bulk = pipeline_.point().options.mode == Mode::bulk_latency;
  end_ = retired() + std::max<std::uint64_t>(limit, bulk ? pipeline_.job_count() : 0);
  cut_short_at_.reset();
  began_ = Clock::now();
}

void Lane::run() {
  const Mode mode = pipeline_.point().options.mode;
  if (mode == Mode::bulk_latency || mode == Mode::precision_latency) {
    const std::uint64_t batch = mode == Mode::bulk_latency ? pipeline_.job_count() : 1;
    while (retired() != end_) {
      const std::uint64_t end = std::min(retired() + batch, end_);
      // A last batch that the limit cuts short would look fast.
      const bool counts = end - retired() == batch;
      const Clock::time_point start = Clock::now();
      if (!pass_through(end)) break;
      if (counts) latencies_.add(std::chrono::nanoseconds{Clock::now() - start}.count());
      if (stop_.load(std::memory_order_relaxed)) break;
    }
  } else if (retired() != end_) {
    pass_through(end_);
  }
  ended_ = cut_short_at_.value_or(Clock::now());
}

/// Returns whether every job before number `end` went through.
bool Lane::pass_through(std::uint64_t end) {
  const Station& first = stations_.front();
  while (true) {
    const bool moved = pump(end);
    if (retired() == end) return true;
    if (stop_.load(std::memory_order_relaxed) || (!moved && first.stage->exhausted())) break;
    if (!moved) wait_a_moment();
  }
  drain();
  return retired() == end;
}

void Lane::drain() {
  const Station& first = stations_.front();
  const std::uint64_t end = first.started;
  Clock::time_point last_moved = Clock::now();
  const Clock::time_point deadline = last_moved + source_grace;
  while (retired() != end) {
    if (pump(end)) {
      last_moved = Clock::now();
    } else if (pipeline_.point().has_source && retired() == first.finished &&
               (first.stage->exhausted() || Clock::now() >= deadline)) {
      cut_short_at_ = last_moved;
      return;
    } else {
      wait_a_moment();
    }
  }
}

/// Moves every job before number `end` as far as it can go at once. Returns whether any finished a
/// step.
bool Lane::pump(std::uint64_t end) {
  std::uint64_t ready = std::min(end, retired() + pipeline_.job_count());
  for (Station& station : stations_) {
    start_jobs(station, std::min(ready, station.finished + depth_));
    ready = station.finished;
  }
  engine_.poll();
  bool moved = false;
  for (std::size_t link = 0; link < stations_.size(); ++link) moved |= finish_jobs(link);
  if (!moved) return false;
  idle_polls_ = 0;
  shown_jobs_.store(retired() - warm_up_.jobs, std::memory_order_relaxed);
  shown_bytes_.store(input_bytes_, std::memory_order_relaxed);
  return true;
}

void Lane::start_jobs(Station& station, std::uint64_t end) {
  while (station.started < end) {
    const std::size_t count =
        std::min<std::uint64_t>(end - station.started, station.jobs.size() - station.start_at);
    station.stage->start(station.jobs.subspan(station.start_at, count));
    station.started += count;
    station.start_at += count;
    if (station.start_at == station.jobs.size()) station.start_at = 0;
  }
}

bool Lane::finish_jobs(std::size_t link) {
  Station& station = stations_[link];
  if (station.finished == station.started) return false;
  const std::span<Job> waiting = station.jobs.subspan(
      station.finish_at, std::min<std::uint64_t>(station.started - station.finished,
                                                 station.jobs.size() - station.finish_at));
  const std::span<const Job> done = waiting.first(station.stage->finish(waiting));
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  for (const Job& job : done) {
    input_bytes += job.input.size_bytes();
    output_bytes += job.output.size_bytes();
  }
  if (link == 0) input_bytes_ += pipeline_.point().has_source ? output_bytes : input_bytes;
  if (link + 1 == stations_.size()) {
    output_bytes_ += output_bytes;
  } else {
    for (const Job& job : done) stations_[link + 1].jobs[job.index].input = job.output;
  }
  station.finished += done.size();
  station.finish_at += done.size();
  if (station.finish_at == station.jobs.size()) station.finish_at = 0;
  return !done.empty();
}

/// Spins, but lets another thread of this core have it now and then.
void Lane::wait_a_moment() {
  if (++idle_polls_ % polls_between_yields != 0) return;
  const Clock::time_point now = Clock::now();
  if (idle_polls_ == polls_between_yields) idle_since_ = now;
  if (now - idle_since_ < stall_limit) {
    std::this_thread::yield();
    return;
  }
  const auto stalled = std::ranges::find(stations_, retired(), &Station::finished);
  throw Error(fmt::format("{} finished no job in {} s; check its device or its far end",
                          pipeline_.links()[stalled - stations_.begin()].type->name,
                          stall_limit.count()));
}

void Lane::settle() {
  for (const Station& station : stations_) station.stage->settle();
}

void Lane::check(Findings& findings) const {
  const Station& first = stations_.front();
  // A source may be writing to the jobs that it still holds.
  const std::uint64_t touched = first.stage->exhausted() ? first.finished : first.started;
  const std::uint64_t pool = pipeline_.job_count();
  for (std::uint64_t number = std::max(warm_up_.jobs + pool, touched) - pool; number < retired();
       ++number) {
    pool_.check(number % pool, findings);
  }
}

void Lane::report(Findings& findings) {
  for (const Station& station : stations_) station.stage->report(findings);
}

}  // namespace headrace::bench
