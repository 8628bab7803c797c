#include "core/fault_executor.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/arithmetic.hpp"

namespace headrace::detail {
namespace {

/// Flips the bit that `choice` picks. Returns the task's outcome.
Status flip_a_bit(const Chain& output, std::uint64_t choice) noexcept {
  const std::size_t size_bytes = output.size_bytes();
  if (size_bytes == 0) return Status::ok;
  std::size_t offset = choice / 8 % size_bytes;
  try {
    for (const Buffer& segment : output.segments()) {
      if (offset >= segment.size_bytes()) {
        offset -= segment.size_bytes();
        continue;
      }
      const Buffer place = segment.slice(offset, 1);
      std::byte value{};
      place.read({&value, 1});
      value ^= std::byte{1} << (choice % 8);
      place.write({&value, 1});
      break;
    }
  } catch (const Error&) {
    return Status::device_failed;
  }
  return Status::ok;
}

/// Takes every task at once, and passes each on in order when its time comes.
class FaultExecutor final : public Executor {
 public:
  FaultExecutor(FaultRule rule, std::size_t depth, std::unique_ptr<Executor> inner)
      : rule_(std::move(rule)), inner_(std::move(inner)), in_order_(inner_->finishes_in_order()) {
    entries_.reserve(depth);
    running_.reserve(depth);
  }

  std::size_t launch(std::span<Task* const> tasks) noexcept override {
    const Clock::time_point now = Clock::now();
    for (Task* const task : tasks) {
      TaskFault fault = rule_(*task, next_ordinal_);
      if (fault.fail_with == Status::again || fault.fail_with == Status::in_flight) {
        fault.fail_with = Status::device_failed;
      }
      const auto delay = std::clamp(fault.delay, {}, Clock::time_point::max() - now);
      entries_.push_back({task, next_ordinal_++, now + delay, fault.fail_with, fault.corrupt});
    }
    start_due();
    return tasks.size();
  }

  std::size_t reap(std::span<Task* const> tasks) noexcept override {
    start_due();
    collect();
    if (!in_order_) {
      started_ -= std::erase_if(entries_, [](const Entry& entry) { return entry.finished; });
      return 0;
    }
    std::size_t count = 0;
    while (count < tasks.size() && entries_[count].finished) ++count;
    entries_.erase(entries_.begin(), entries_.begin() + static_cast<std::ptrdiff_t>(count));
    started_ -= count;
    return count;
  }

  Clock::time_point prepare_to_sleep(Engine& engine) noexcept override {
    if (entries_.front().finished) return Clock::time_point::min();
    const Clock::time_point next_start =
        started_ == entries_.size() ? Clock::time_point::max() : entries_[started_].start;
    if (running_.empty()) return next_start;
    const Clock::time_point next_finish = inner_->prepare_to_sleep(engine);
    return held_back_ ? next_finish : std::min(next_start, next_finish);
  }

  void abandon() noexcept override {
    inner_->abandon();
    entries_.clear();
    running_.clear();
    started_ = 0;
    held_back_ = corruption_pending_ = false;
  }

  bool finishes_in_order() const noexcept override { return in_order_; }

 private:
  struct Entry {
    Task* task;
    std::uint64_t ordinal;
    Clock::time_point start;
    Status fail_with;
    bool corrupt;
    bool finished = false;
  };

  void start_due() noexcept {
    const Clock::time_point now = Clock::now();
    for (; started_ < entries_.size() && entries_[started_].start <= now; ++started_) {
      Entry& entry = entries_[started_];
      if (entry.fail_with != Status::ok) {
        set_outcome(*entry.task, entry.fail_with);
        entry.finished = true;
        continue;
      }
      // The next task may read or write the same memory, so the bit must be flipped first. Where
      // tasks finish in any order, the corrupted one could be waiting for the next.
      held_back_ = corruption_pending_ || inner_->launch({&entry.task, 1}) == 0;
      if (held_back_) return;
      running_.push_back(entry.task);
      corruption_pending_ = in_order_ && entry.corrupt;
    }
  }

  void collect() noexcept {
    if (running_.empty()) return;
    const std::size_t finished_in_order = inner_->reap(running_);
    running_.clear();
    std::size_t position = 0;
    for (Entry& entry : std::span{entries_}.first(started_)) {
      if (entry.finished) continue;
      entry.finished =
          in_order_ ? position++ < finished_in_order : outcome_of(*entry.task) != Status::in_flight;
      if (!entry.finished) {
        running_.push_back(entry.task);
        continue;
      }
      held_back_ = false;
      if (entry.corrupt) corrupt(entry);
    }
  }

  void corrupt(const Entry& entry) noexcept {
    corruption_pending_ = false;
    if (outcome_of(*entry.task) != Status::ok) return;
    set_outcome(*entry.task, flip_a_bit(inner_->output(*entry.task), splitmix64(0, entry.ordinal)));
  }

  FaultRule rule_;
  std::unique_ptr<Executor> inner_;
  bool in_order_;
  std::vector<Entry> entries_;  // Every task launched and not reaped, oldest first.
  std::size_t started_ = 0;     // How many at the front were passed on, or failed.
  std::vector<Task*> running_;  // Those that `inner_` holds.
  std::uint64_t next_ordinal_ = 0;
  bool held_back_ = false;  // The next is due, but must wait for one that is running.
  bool corruption_pending_ = false;
};

}  // namespace

std::unique_ptr<Executor> with_faults(const Device& device, std::size_t depth,
                                      std::unique_ptr<Executor> executor) {
  const FaultSource* const faults = FaultSource::of(device);
  if (faults == nullptr) return executor;
  return std::make_unique<FaultExecutor>(faults->rule, depth, std::move(executor));
}

}  // namespace headrace::detail
