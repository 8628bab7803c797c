#pragma once

#include <cstddef>
#include <span>

#include "headrace/core/chain.hpp"
#include "headrace/core/engine.hpp"
#include "headrace/core/task.hpp"

namespace headrace::detail {

/// The device's side of a task queue. It sees tasks in the order submitted, a batch to a call, and
/// all on the engine's thread.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Starts the tasks at the front and returns how many. The rest are offered again later.
  virtual std::size_t launch(std::span<Task* const> tasks) noexcept = 0;

  /// Given the oldest launched tasks, returns how many at the front have finished, each with its
  /// outcome set.
  virtual std::size_t reap(std::span<Task* const> tasks) noexcept = 0;

  /// Called with tasks launched: returns when `reap()` should next be called. That may be
  /// `time_point::max()` if it has arranged for `engine.wake()` when the oldest finishes.
  virtual Clock::time_point prepare_to_sleep(Engine& engine) noexcept = 0;

  /// Forgets every launched task, and returns once the device has let go of them.
  virtual void abandon() noexcept = 0;

  /// If false, tasks complete as they finish: `reap()` is given all that are launched, sets the
  /// outcomes of whichever have finished, and its result is ignored.
  virtual bool finishes_in_order() const noexcept { return true; }

  /// What a task that succeeded has written, which is what a fault device corrupts.
  virtual Chain output(const Task& /*task*/) const noexcept { return {}; }

  /// `in_flight` until it is set. Not to be asked while another thread may set it.
  static Status outcome_of(const Task& task) noexcept { return task.outcome_; }
  static void set_outcome(Task& task, Status outcome) noexcept { task.outcome_ = outcome; }
};

}  // namespace headrace::detail
