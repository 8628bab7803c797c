#include "headrace/tasks/sync.hpp"

#include <fmt/format.h>

#include "bench/steps/steps.hpp"
#include "bench/steps/task_stage.hpp"

namespace headrace::bench {
namespace {

class SyncStage final : public Stage {
 public:
  SyncStage(const StageSetup& setup, const Device& device)
      : event_(device),
        slots_(setup.jobs.size()),
        adds_(setup.engine, device, {.depth = setup.depth}),
        waits_(setup.engine, device, {.depth = setup.depth}) {}

  void start(std::span<Job> jobs) override {
    for (const Job& job : jobs) {
      Slot& slot = slots_[job.index];
      adds_.submit(slot.add = sync::Add{event_, 1});
      waits_.submit(slot.wait = sync::Wait{event_, sync::at_least(++started_)});
    }
  }

  std::size_t finish(std::span<Job> jobs) override {
    std::size_t count = 0;
    for (Job& job : jobs) {
      const auto& [add, wait] = slots_[job.index];
      if (add.done() && add.status() != Status::ok) failures_.add(add.status());
      if (!add.done() || !wait.done()) break;
      if (wait.status() != Status::ok) failures_.add(wait.status());
      woke_early_ |= !wait.condition.holds(wait.value);
      job.output = job.input;
      ++count;
    }
    return count;
  }

  void report(Findings& findings) override {
    findings.pass();
    failures_.report(findings);
    if (woke_early_) findings.fail("a wait on a sync event ended before its value was reached");
    if (event_.get() == started_) return;
    findings.fail(fmt::format("{} adds brought a sync event to {}", started_, event_.get()));
  }

 private:
  struct Slot {
    sync::Add add;
    sync::Wait wait;
  };

  sync::Event event_;
  std::vector<Slot> slots_;
  sync::Context adds_;
  sync::Context waits_;
  TaskFailures failures_{"sync_event"};
  std::uint64_t started_ = 0;
  bool woke_early_ = false;
};

class SyncStep final : public Step {
 public:
  explicit SyncStep(const Point& point) : point_(point) {}

  bool keeps_data() const noexcept override { return true; }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    return std::make_unique<SyncStage>(setup, point_.device);
  }

 private:
  const Point& point_;
};

}  // namespace

std::vector<StepType> sync_steps() {
  return {{.name = "sync_event",
           .help = "Adds to a sync event, waits to see that, and passes the job on untouched",
           .capability = Capability::sync_event,
           .make = [](const Point& point) { return std::make_unique<SyncStep>(point); }}};
}

}  // namespace headrace::bench
