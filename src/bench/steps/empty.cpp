#include "bench/steps/steps.hpp"

namespace headrace::bench {
namespace {

class EmptyStage final : public Stage {
 public:
  std::size_t finish(std::span<Job> jobs) override {
    for (Job& job : jobs) job.output = job.input;
    return jobs.size();
  }
};

class EmptyStep final : public Step {
 public:
  bool keeps_data() const noexcept override { return true; }
  std::unique_ptr<Stage> open(const StageSetup& /*setup*/) override {
    return std::make_unique<EmptyStage>();
  }
};

}  // namespace

std::vector<StepType> empty_steps() {
  return {{.name = "empty",
           .help = "Passes each job on untouched, which shows the harness's own cost",
           .make = [](const Point& /*point*/) { return std::make_unique<EmptyStep>(); }}};
}

}  // namespace headrace::bench
