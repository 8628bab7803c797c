#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/task_watcher.hpp"
#include "headrace/core/graph.hpp"

namespace headrace {

/// A context, so that steps start from the engine's poll and never from inside another context.
class GraphRun::Driver final : public Context {
 public:
  Driver(Engine& engine, Graph graph, GraphRun& run)
      : Context(engine), graph_(std::move(graph)), run_(run), steps_(graph_.steps_.size()) {
    ready_.reserve(steps_.size());
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      steps_[index].driver = this;
      steps_[index].shape = &graph_.steps_[index];
    }
  }

  Status status() const noexcept { return status_; }
  void on_done(std::function<void(GraphRun&)> callback) { on_done_ = std::move(callback); }

  void bind(Graph::Node node, TaskQueue& queue, Task& task, Submit submit_task) {
    const std::size_t index = graph_.index_of(node);
    const auto refuse = [&](std::string_view why) {
      return SetupError(fmt::format("cannot bind a task to node {}: {}", index, why));
    };
    Step& step = steps_[index];
    if (step.shape->callback) throw refuse("it is a callback; use a node from add_task()");
    if (&queue.engine() != &engine()) throw refuse("its context has another engine; use the run's");
    if (status_ == Status::in_flight) throw refuse("the run is in flight; wait until it is done");
    step.queue = &queue;
    step.queue_lifetime = detail::TaskWatcher::lifetime_of(queue);
    step.task = &task;
    step.submit = submit_task;
  }

  Status submit() noexcept {
    if (status_ == Status::in_flight) return Status::in_flight;
    if (closing_) return status_ = Status::not_running;
    const auto unbound = [](const Step& step) { return !step.shape->callback && !step.task; };
    if (std::ranges::any_of(steps_, unbound)) return status_ = Status::invalid_argument;
    for (Step& step : steps_) {
      step.waits_for = step.shape->predecessors;
      if (step.waits_for == 0) ready_.push_back(&step);
    }
    outcome_ = Status::ok;
    status_ = Status::in_flight;
    return Status::ok;
  }

  void fail(Status why) noexcept {
    if (outcome_ != Status::ok) return;
    const bool can_end_a_run = why != Status::again && why != Status::in_flight;
    outcome_ = can_end_a_run ? why : Status::invalid_argument;
  }

  void close() {
    closing_ = true;
    if (status_ != Status::in_flight) return;
    for (const Step& step : steps_) {
      if (step.submitted) detail::TaskWatcher::watch(*step.task, nullptr);
    }
    fail(Status::cancelled);
    complete();
  }

 private:
  struct Step final : detail::TaskWatcher {
    Driver* driver = nullptr;
    const Graph::Step* shape = nullptr;
    TaskQueue* queue = nullptr;
    std::weak_ptr<void> queue_lifetime;
    Task* task = nullptr;
    Submit submit = nullptr;
    std::size_t waits_for = 0;
    bool submitted = false;

    void task_ended(Status outcome) noexcept override {
      submitted = false;
      --driver->tasks_in_flight_;
      driver->end(*this, outcome);
    }

    /// What ends the wait is work of that context, which wakes the engine.
    bool must_wait() const noexcept {
      if (shape->callback || queue_lifetime.expired()) return false;
      return queue->state() == ContextState::starting ||
             (queue->state() == ContextState::running && queue->in_flight() == queue->depth());
    }
  };

  std::size_t progress() override {
    if (status_ != Status::in_flight) return 0;
    std::size_t work = 0;
    // Starting a step may make others ready, and a step that must wait keeps its place.
    std::size_t kept = 0;
    for (std::size_t at = 0; at < ready_.size() && outcome_ == Status::ok; ++at) {
      Step& step = *ready_[at];
      if (step.must_wait()) {
        ready_[kept++] = &step;
      } else {
        ++work;
        start(step);
      }
    }
    ready_.resize(kept);
    if (!over()) return work;
    complete();
    return work + 1;
  }

  Clock::time_point prepare_to_sleep() noexcept override {
    if (status_ != Status::in_flight) return never;
    const bool can_start = outcome_ == Status::ok && !std::ranges::all_of(ready_, &Step::must_wait);
    return can_start || over() ? at_once : never;
  }

  bool over() const noexcept {
    return tasks_in_flight_ == 0 && (ready_.empty() || outcome_ != Status::ok);
  }

  void start(Step& step) {
    if (step.shape->callback) {
      try {
        end(step, step.shape->callback(run_));
      } catch (...) {
        fail(Status::cancelled);
        throw;
      }
      return;
    }
    const Status status =
        step.queue_lifetime.expired() ? Status::not_running : step.submit(*step.queue, *step.task);
    if (status != Status::ok) return fail(status);
    detail::TaskWatcher::watch(*step.task, &step);
    step.submitted = true;
    ++tasks_in_flight_;
  }

  void end(const Step& step, Status outcome) noexcept {
    if (outcome != Status::ok) fail(outcome);
    if (outcome_ != Status::ok) return;
    for (const std::size_t next : step.shape->successors) {
      if (--steps_[next].waits_for == 0) ready_.push_back(&steps_[next]);
    }
  }

  void complete() {
    ready_.clear();
    status_ = outcome_;
    if (on_done_) on_done_(run_);
  }

  Graph graph_;
  GraphRun& run_;
  std::vector<Step> steps_;
  std::vector<Step*> ready_;  // Each step enters once in a run, so this never grows.
  std::size_t tasks_in_flight_ = 0;
  Status status_ = Status::again;
  Status outcome_ = Status::ok;  // The first failure so far.
  bool closing_ = false;
  std::function<void(GraphRun&)> on_done_;
};

GraphRun::GraphRun(Engine& engine, const Graph& graph)
    : driver_(std::make_unique<Driver>(engine, graph, *this)) {}

GraphRun::~GraphRun() { driver_->close(); }

void GraphRun::bind(Graph::Node node, TaskQueue& queue, Task& task, Submit submit_task) {
  driver_->bind(node, queue, task, submit_task);
}

Status GraphRun::submit() noexcept { return driver_->submit(); }

void GraphRun::cancel() noexcept { driver_->fail(Status::cancelled); }

Status GraphRun::status() const noexcept { return driver_->status(); }

void GraphRun::on_done(std::function<void(GraphRun&)> callback) {
  driver_->on_done(std::move(callback));
}

}  // namespace headrace
