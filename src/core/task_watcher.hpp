#pragma once

#include <memory>

#include "headrace/core/task.hpp"

namespace headrace::detail {

/// Learns how one submission of a task ends, and leaves the task's callback to its owner.
class TaskWatcher {
 public:
  /// Called before the task's callback, or with `cancelled` if the task is destroyed in flight.
  virtual void task_ended(Status outcome) noexcept = 0;

  /// `task` is in flight. Null ends the watch.
  static void watch(Task& task, TaskWatcher* watcher) noexcept { task.watcher_ = watcher; }

  /// Expires when `queue` is destroyed.
  static std::weak_ptr<void> lifetime_of(const TaskQueue& queue) noexcept {
    return queue.lifetime_;
  }

 protected:
  TaskWatcher() = default;
  TaskWatcher(const TaskWatcher&) = default;
  TaskWatcher& operator=(const TaskWatcher&) = default;
  virtual ~TaskWatcher() = default;
};

}  // namespace headrace::detail
