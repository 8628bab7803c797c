#pragma once

#include <chrono>
#include <memory>
#include <thread>

#include "core/host_executor.hpp"

namespace headrace::test {

/// Notes that it ran, and fills its buffer with zeros.
struct Count : Task {
  int runs = 0;
  std::thread::id thread;
  Status result = Status::ok;
  Chain output;
  const void* key = nullptr;
  std::function<void()> work;
};

class CountingWorker final : public detail::HostWorkerOf<CountingWorker, Count> {
 public:
  static Status run_one(Count& task) noexcept {
    ++task.runs;
    task.thread = std::this_thread::get_id();
    for (const Buffer& segment : task.output.segments()) {
      std::fill_n(segment.data(), segment.size_bytes(), std::byte{0});
    }
    if (task.work) task.work();
    return task.result;
  }
  const void* sequence_key(const Task& task) const noexcept override {
    return static_cast<const Count&>(task).key;
  }
  Chain output(const Task& task) const noexcept override {
    return static_cast<const Count&>(task).output;
  }
};

class CountingContext : public TaskContext<Count> {
 public:
  CountingContext(Engine& engine, const Device& device, std::size_t depth = 64)
      : TaskContext(engine, device, depth, detail::make_host_executor(device, Capability::dma, [] {
                      return std::make_unique<CountingWorker>();
                    })) {}
};

/// A deadline that only a lost wake-up reaches.
inline Clock::time_point patience() { return Clock::now() + std::chrono::seconds{30}; }

/// Sleeps between polls, and is false if it had to be woken by the deadline.
template <typename Predicate>
bool finishes(Engine& engine, Predicate done) {
  const Clock::time_point deadline = patience();
  return engine.run_until(done, deadline) && Clock::now() < deadline;
}

}  // namespace headrace::test
