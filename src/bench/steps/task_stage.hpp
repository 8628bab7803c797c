#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "bench/step.hpp"
#include "headrace/core/chain.hpp"
#include "headrace/core/task.hpp"

namespace headrace::bench {

/// A buffer cut into a chain of nearly equal segments.
class Segments {
 public:
  explicit Segments(std::size_t count) : list_(count > 1 ? count : 0) {}

  /// Valid until the next call.
  Chain cut(const Buffer& buffer) {
    if (list_.empty()) return buffer;
    const auto edge = [&](std::size_t index) { return buffer.size_bytes() * index / list_.size(); };
    for (std::size_t index = 0; index < list_.size(); ++index) {
      list_[index] = buffer.slice(edge(index), edge(index + 1) - edge(index));
    }
    return list_;
  }

 private:
  std::vector<Buffer> list_;
};

/// Counts the tasks that found their input wrong, which an earlier step must then have written.
class TaskFailures {
 public:
  explicit TaskFailures(std::string_view step) noexcept : step_(step) {}

  /// Throws Error for any other failure.
  void add(Status status);
  void report(Findings& findings) const;

 private:
  std::string_view step_;
  std::uint64_t count_ = 0;
  Status first_ = Status::ok;
};

/// Runs one task for each job, on a context of its own. A Slot has:
///
///   task                 declared last, so that it leaves the device before its lists go
///   bind(job)            points the task at the job; called only when the job's input has moved
///   written_bytes()      of a task that succeeded
///   next_pass()          optional: called before every submission
template <typename Context, typename Slot>
class TaskStage : public Stage {
 public:
  /// Each slot is made from `arguments`.
  template <typename Config, typename... Arguments>
  TaskStage(std::string_view step, const StageSetup& setup, const Device& device, Config config,
            const Arguments&... arguments)
      : context_(setup.engine, device, with_depth(config, setup.depth)),
        output_bytes_(setup.output_bytes),
        failures_(step),
        bound_(setup.jobs.size()),
        batch_(setup.depth) {
    slots_.reserve(setup.jobs.size());
    while (slots_.size() < setup.jobs.size()) slots_.emplace_back(arguments...);
  }

  void start(std::span<Job> jobs) final {
    std::size_t count = 0;
    for (const Job& job : jobs) {
      Slot& slot = slots_[job.index];
      if (const Place place{job.input.data(), job.input.size_bytes()}; place != bound_[job.index]) {
        slot.bind(job);
        bound_[job.index] = place;
      }
      if constexpr (requires { slot.next_pass(); }) slot.next_pass();
      batch_[count++] = &slot.task;
    }
    // A task that is refused is done, with the reason as its status.
    context_.submit(std::span{batch_}.first(count));
  }

  std::size_t finish(std::span<Job> jobs) final {
    std::size_t count = 0;
    for (Job& job : jobs) {
      const Slot& slot = slots_[job.index];
      if (slot.task.status() == Status::ok) [[likely]] {
        job.output = job.room.slice(0, slot.written_bytes());
      } else if (slot.task.done()) {
        failures_.add(slot.task.status());
        job.output = job.room.slice(0, output_bytes_);
      } else {
        break;
      }
      ++count;
    }
    return count;
  }

  void report(Findings& findings) final { failures_.report(findings); }

 protected:
  Context& context() noexcept { return context_; }
  std::span<Slot> slots() noexcept { return slots_; }

 private:
  struct Place {
    const std::byte* data = nullptr;
    std::size_t size_bytes = SIZE_MAX;
    bool operator==(const Place&) const = default;
  };

  template <typename Config>
  static Config with_depth(Config config, std::size_t depth) noexcept {
    config.depth = depth;
    return config;
  }

  Context context_;
  std::size_t output_bytes_;
  TaskFailures failures_;
  std::vector<Slot> slots_;
  std::vector<Place> bound_;
  std::vector<decltype(Slot::task)*> batch_;
};

/// Faster than std::ranges::equal, which does not take std::byte for a byte.
bool same_bytes(ByteView one, ByteView other) noexcept;

inline const unsigned char* octets(ByteView bytes) noexcept {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

inline unsigned char* octets(Bytes& bytes) noexcept {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

}  // namespace headrace::bench
