#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "core/executor.hpp"

namespace headrace::detail {

/// Runs one library's tasks on the CPU, and keeps what that needs, such as a codec's state. A
/// context has one for each worker thread, or one for the engine's thread.
class HostWorker {
 public:
  virtual ~HostWorker() = default;

  /// Checks and runs each task, and sets its outcome.
  virtual void run(std::span<Task* const> tasks) noexcept = 0;

  // These two look at the task alone, since they are called on the engine's thread.

  /// Tasks with one key, other than null, run one after another and in order.
  virtual const void* sequence_key(const Task& /*task*/) const noexcept { return nullptr; }
  /// See `Executor::output()`.
  virtual Chain output(const Task& /*task*/) const noexcept { return {}; }
};

/// For a `Worker` with `Status run_one(LibraryTask&) noexcept`, which is then called directly.
template <typename Worker, typename LibraryTask>
class HostWorkerOf : public HostWorker {
 public:
  void run(std::span<Task* const> tasks) noexcept final {
    for (Task* const task : tasks) {
      Executor::set_outcome(*task,
                            static_cast<Worker&>(*this).run_one(static_cast<LibraryTask&>(*task)));
    }
  }

 private:
  friend Worker;
  HostWorkerOf() = default;
};

/// Runs tasks inline or on threads, as `device` was opened. Throws SetupError unless the device is
/// the CPU and has `capability`.
std::unique_ptr<Executor> make_host_executor(
    const Device& device, Capability capability,
    const std::function<std::unique_ptr<HostWorker>()>& make_worker);

}  // namespace headrace::detail
