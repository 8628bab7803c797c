#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/executor.hpp"
#include "tasks/sync/alarm.hpp"

namespace headrace::sync {
namespace {

/// Returns `again` for a wait that is not over.
Status run(Task& task) noexcept {
  if (task.event == nullptr) return Status::invalid_argument;
  const EventState& event = EventState::of(*task.event);
  switch (task.kind()) {
    case Task::Kind::get:
      static_cast<Get&>(task).value = event.get();
      return event.status();
    case Task::Kind::set:
      return event.set(static_cast<Set&>(task).value);
    case Task::Kind::add:
      return event.add(static_cast<Add&>(task).amount);
    case Task::Kind::wait:
      return event.test(static_cast<Wait&>(task).condition, static_cast<Wait&>(task).value);
  }
  return Status::invalid_argument;
}

class SyncExecutor final : public detail::Executor {
 public:
  /// `Context::wake_when_readable()` of the context that owns this.
  using WakeWhenReadable = std::function<Clock::time_point(int)>;

  SyncExecutor(const Device& device, std::size_t depth, WakeWhenReadable wake_when_readable)
      : wake_when_readable_(std::move(wake_when_readable)) {
    if (!device.has(Capability::sync_event)) {
      throw SetupError(fmt::format("{} has no sync events; open the CPU or a GPU", device.name()));
    }
    pending_.reserve(std::min(depth, TaskQueue::max_depth));
  }

  bool finishes_in_order() const noexcept override { return false; }

  std::size_t launch(std::span<headrace::Task* const> tasks) noexcept override {
    for (headrace::Task* const task : tasks) pending_.push_back(static_cast<Task*>(task));
    return tasks.size();
  }

  std::size_t reap(std::span<headrace::Task* const> /*tasks*/) noexcept override {
    std::size_t kept = 0;
    for (Task* const task : pending_) {
      if (const Status outcome = run(*task); outcome == Status::again) {
        pending_[kept++] = task;
      } else {
        set_outcome(*task, outcome);
        alarm_.note_progress();
      }
    }
    pending_.resize(kept);
    return 0;
  }

  Clock::time_point prepare_to_sleep(Engine& /*engine*/) noexcept override {
    alarm_.reset();
    const EventState* armed = nullptr;
    for (Task* const task : pending_) {
      if (task->kind() != Task::Kind::wait || task->event == nullptr) {
        return Clock::time_point::min();
      }
      const EventState& event = EventState::of(*task->event);
      if (std::exchange(armed, &event) != &event) alarm_.arm(event);
      if (run(*task) != Status::again) return Clock::time_point::min();
    }
    return std::min(alarm_.next_look(), wake_when_readable_(alarm_.descriptor()));
  }

  void abandon() noexcept override { pending_.clear(); }

 private:
  WakeWhenReadable wake_when_readable_;
  Alarm alarm_ = Alarm::or_throw();
  std::vector<Task*> pending_;  // In the order submitted.
};

}  // namespace

Context::Context(Engine& engine, const Device& device, const Config& config)
    : TaskContext(engine, device, config.depth,
                  std::make_unique<SyncExecutor>(device, config.depth, [this](int descriptor) {
                    return wake_when_readable(descriptor);
                  })) {}

Watch::Watch(Engine& engine, Event event, Callback callback)
    : headrace::Context(engine),
      event_(std::move(event)),
      callback_(std::move(callback)),
      alarm_(std::make_unique<Alarm>(Alarm::or_throw())),
      seen_(event_.get()) {
  if (!callback_) throw SetupError("cannot watch a sync event without a callback; give one");
}

Watch::~Watch() = default;

std::size_t Watch::progress() {
  if (state() != ContextState::running) return 0;
  const Status status = event_.status();
  const std::uint64_t value = event_.get();
  if (std::exchange(seen_, value) == value && status == Status::ok) return 0;
  if (status != Status::ok) stop();
  alarm_->note_progress();
  callback_(value, status);
  return 1;
}

Clock::time_point Watch::prepare_to_sleep() noexcept {
  alarm_->reset();
  alarm_->arm(EventState::of(event_));
  if (event_.status() != Status::ok || event_.get() != seen_) return at_once;
  return std::min(alarm_->next_look(), wake_when_readable(alarm_->descriptor()));
}

}  // namespace headrace::sync
