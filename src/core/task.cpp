#include "headrace/core/task.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/fault_executor.hpp"
#include "core/network_device.hpp"
#include "core/task_watcher.hpp"

namespace headrace {
namespace {

std::size_t checked_depth(std::size_t depth) {
  if (depth == 0 || depth > TaskQueue::max_depth) {
    throw SetupError(
        fmt::format("a task queue cannot be {} deep; choose 1 to {}", depth, TaskQueue::max_depth));
  }
  return depth;
}

}  // namespace

Task& Task::operator=(const Task& other) {
  if (this == &other) return *this;
  if (queue_ != nullptr) queue_->drop(*this);
  if (other.callback_) callback_ = other.callback_;
  status_ = Status::again;
  return *this;
}

Task::~Task() {
  if (queue_ != nullptr) queue_->drop(*this);
}

TaskQueue::TaskQueue(Engine& engine, Device device, std::size_t depth,
                     std::unique_ptr<detail::Executor> executor, ContextState initial)
    : Context(engine, initial),
      device_(std::move(device)),
      library_executor_(executor.get()),
      executor_(detail::with_faults(device_, checked_depth(depth), std::move(executor))),
      depth_(depth),
      ring_(std::bit_ceil(depth_)),
      ring_mask_(ring_.size() - 1) {
  if (device_.info().network) throw detail::runs_no_tasks(device_.info());
  if (!executor_->finishes_in_order()) unordered_.reserve(depth_);
}

TaskQueue::~TaskQueue() {
  stop();
  complete_finished();
}

std::span<Task* const> TaskQueue::contiguous(std::uint64_t begin,
                                             std::uint64_t end) const noexcept {
  const std::size_t first = begin & ring_mask_;
  return {ring_.data() + first, std::min<std::size_t>(end - begin, ring_.size() - first)};
}

void TaskQueue::launch() noexcept {
  while (launched_ != submitted_) {
    const auto tasks = contiguous(launched_, submitted_);
    const std::size_t count = executor_->launch(tasks);
    launched_ += count;
    if (count < tasks.size()) return;
  }
}

std::size_t TaskQueue::progress() {
  if (finished_ != launched_) {
    executor_->finishes_in_order() ? reap_in_order() : reap_in_any_order();
  }
  launch();
  return complete_finished();
}

void TaskQueue::reap_in_order() noexcept {
  while (finished_ != launched_) {
    const auto tasks = contiguous(finished_, launched_);
    const std::size_t count = executor_->reap(tasks);
    finished_ += count;
    if (count < tasks.size()) break;
  }
}

// The finished tasks move ahead of those that still wait, and both keep their order.
void TaskQueue::reap_in_any_order() noexcept {
  unordered_.clear();
  for (std::uint64_t number = finished_; number != launched_; ++number) {
    unordered_.push_back(ring_[number & ring_mask_]);
  }
  executor_->reap(unordered_);
  for (Task* const task : unordered_) {
    if (task->outcome_ != Status::in_flight) ring_[finished_++ & ring_mask_] = task;
  }
  std::uint64_t number = finished_;
  for (Task* const task : unordered_) {
    if (task->outcome_ == Status::in_flight) ring_[number++ & ring_mask_] = task;
  }
}

// The counts move before each callback, so that it may submit, stop the context or throw.
std::size_t TaskQueue::complete_finished() {
  const std::uint64_t before = completed_;
  while (completed_ != finished_) {
    Task* const task = ring_[completed_++ & ring_mask_];
    if (task == nullptr) continue;
    task->queue_ = nullptr;
    task->status_ = task->outcome_;
    if (task->watcher_ != nullptr) [[unlikely]] {
      std::exchange(task->watcher_, nullptr)->task_ended(task->status_);
    }
    if (task->callback_) task->callback_(*task);
  }
  return completed_ - before;
}

Clock::time_point TaskQueue::prepare_to_sleep() noexcept {
  if (in_flight() == 0) return never;
  if (completed_ != finished_ || finished_ == launched_) return at_once;
  if (!executor_->finishes_in_order()) {
    // A task may have finished as it was launched, behind others that still wait.
    for (std::uint64_t number = finished_; number != launched_; ++number) {
      if (ring_[number & ring_mask_]->outcome_ != Status::in_flight) return at_once;
    }
  }
  return executor_->prepare_to_sleep(engine());
}

void TaskQueue::halt() noexcept {
  executor_->abandon();
  for (; finished_ != submitted_; ++finished_) {
    ring_[finished_ & ring_mask_]->outcome_ = Status::cancelled;
  }
  launched_ = submitted_;
}

void TaskQueue::drop(Task& task) noexcept {
  stop();
  for (std::uint64_t number = completed_; number != submitted_; ++number) {
    if (Task*& entry = ring_[number & ring_mask_]; entry == &task) {
      entry = nullptr;
      break;
    }
  }
  task.queue_ = nullptr;
  if (auto* const watcher = std::exchange(task.watcher_, nullptr)) {
    watcher->task_ended(Status::cancelled);
  }
}

}  // namespace headrace
