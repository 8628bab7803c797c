#include <fmt/format.h>

#include <algorithm>

#include "bench/pipeline.hpp"
#include "bench/registry.hpp"

namespace headrace::bench {
namespace {

constexpr std::size_t max_steps = 16;

void check_order(std::span<const StepType> steps) {
  for (const StepType& step : steps) {
    const char* const place = step.role == Role::resident && steps.size() > 1        ? "only"
                              : step.role == Role::source && &step != &steps.front() ? "first"
                              : step.role == Role::sink && &step != &steps.back()    ? "last"
                                                                                     : nullptr;
    if (place == nullptr) continue;
    throw SetupError(fmt::format("{} must be the {} step of its pipeline; change --pipeline-steps",
                                 step.name, place));
  }
}

void refuse_if(bool meaningless, std::string_view flag, std::string_view why) {
  if (!meaningless) return;
  throw SetupError(fmt::format("{} has no meaning here: {}; leave it out", flag, why));
}

void check_flags(const Options& options, std::span<const StepType> steps) {
  const auto none = [&](auto member) { return std::ranges::none_of(steps, member); };
  const StepType& first = steps.front();
  const bool remote = options.remote_input || options.remote_output;
  const bool latency =
      options.mode == Mode::bulk_latency || options.mode == Mode::precision_latency;
  const bool makes_jobs = first.role == Role::source || first.role == Role::resident;
  const std::string own_jobs = fmt::format("{} makes its own jobs", first.name);

  refuse_if(makes_jobs && (options.provider != DataProvider::random_data || options.input_file),
            "a --data-provider other than random-data", own_jobs);
  refuse_if(makes_jobs && options.remote_input, "--use-remote-input-buffers", own_jobs);
  refuse_if(first.role == Role::resident && latency,
            fmt::format("--mode {}", to_string(options.mode)),
            fmt::format("{} runs by itself, and only counts its jobs", first.name));
  refuse_if(options.buckets && !latency, "--latency-bucket-range", "the mode measures no latency");
  refuse_if(options.fault && none([](const StepType& step) { return step.capability.has_value(); }),
            "--fault", "no step runs tasks");
  refuse_if(options.companion && !remote && none(&StepType::takes_companion),
            "--companion-connection-string", "no step has a far end, and no buffers are remote");
  if (remote && !options.companion) {
    throw SetupError(
        "remote buffers lie in a companion's memory; start one, and give "
        "--companion-connection-string");
  }
}

}  // namespace

std::vector<StepType> read_steps(const Options& options) {
  if (options.steps.empty()) {
    throw SetupError("--pipeline-steps is required; `headrace bench --help` lists the steps");
  }
  if (options.steps.size() > max_steps) {
    throw SetupError(fmt::format("--pipeline-steps has {} steps; give at most {}",
                                 options.steps.size(), max_steps));
  }
  std::vector<StepType> steps;
  steps.reserve(options.steps.size());
  for (const std::string& name : options.steps) steps.push_back(find_step(name));
  check_order(steps);
  check_flags(options, steps);
  return steps;
}

}  // namespace headrace::bench
