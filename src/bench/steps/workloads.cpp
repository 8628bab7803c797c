#include <fmt/format.h>

#include <cstring>

#include "bench/steps/row_checks.hpp"
#include "bench/steps/steps.hpp"
#include "bench/steps/task_stage.hpp"
#include "core/arithmetic.hpp"
#include "headrace/compute/context.hpp"

namespace headrace::bench {
namespace {

struct TransformSlot {
  void bind(const Job& job) {
    if (job.input.size_bytes() != task.plan->input_bytes()) {
      throw SetupError(
          fmt::format("a workload planned for {} bytes was given {}; give it jobs of one size",
                      task.plan->input_bytes(), job.input.size_bytes()));
    }
    task.input = job.input;
    task.output = job.room;
  }
  std::size_t written_bytes() const noexcept { return task.plan->result_shape().size_bytes(); }

  compute::Transform task;
};

class TransformStage final : public TaskStage<compute::Context, TransformSlot> {
 public:
  TransformStage(const StageSetup& setup, const Device& device, const compute::PlanConfig& config)
      : TaskStage(to_string(config.workload), setup, device, compute::Config{}),
        plan_(context(), config) {
    for (TransformSlot& slot : slots()) slot.task.plan = &plan_;
  }
  ~TransformStage() override { context().stop(); }

 private:
  compute::Plan plan_;
};

class WorkloadStep final : public Step {
 public:
  WorkloadStep(const Point& point, Workload workload)
      : point_(point),
        workload_(workload),
        sample_(describe(workload == Workload::fft ? SampleType::cf32le : SampleType::f32le)),
        row_samples_(workload == Workload::fft ? point.attributes.count("fft.length")
                                               : compute::gemm_size) {}

  std::size_t room_bytes(std::size_t input_bytes) const override {
    if (input_bytes % sample_.wire_bytes() != 0) {
      throw SetupError(fmt::format("{} cannot take {} bytes; give it whole samples of {}",
                                   to_string(workload_), input_bytes, sample_.wire_bytes()));
    }
    return detail::round_up(input_bytes, row_bytes());
  }
  MemoryKind input_memory() const noexcept override { return MemoryKind::device; }
  MemoryKind output_memory() const noexcept override { return MemoryKind::device; }
  bool reads_floats() const noexcept override { return true; }

  void prepare(jobs::Messages& /*messages*/) override {
    if (workload_ == Workload::fft) {
      fft_.emplace(row_samples_);
    } else {
      gemm_.emplace(compute::default_weights(), workload_ == Workload::gemm_fp16);
    }
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    return std::make_unique<TransformStage>(
        setup, point_.device,
        compute::PlanConfig{.workload = workload_,
                            .samples = setup.input_bytes / sample_.wire_bytes(),
                            .sample_type = sample_.type,
                            .fft_length = row_samples_});
  }

  std::optional<bool> check(std::size_t /*job*/, ByteView input, ByteView output) const override {
    if (output.size() != room_bytes(input.size())) return false;
    std::vector<float> samples(row_bytes() / sizeof(float));
    std::vector<float> result(samples.size());
    std::optional<bool> verdict = true;
    for (std::size_t at = 0; at < input.size(); at += row_bytes()) {
      const std::size_t size_bytes = std::min(row_bytes(), input.size() - at);
      std::memcpy(samples.data(), &input[at], size_bytes);
      std::memcpy(result.data(), &output[at], row_bytes());
      const auto row = std::span{samples}.first(size_bytes / sizeof(float));
      const std::optional<bool> right = fft_ ? fft_->holds(row, result) : gemm_->holds(row, result);
      if (right == false) return false;
      if (!right) verdict.reset();
    }
    return verdict;
  }

 private:
  std::size_t row_bytes() const noexcept { return row_samples_ * sample_.wire_bytes(); }

  const Point& point_;
  Workload workload_;
  SampleInfo sample_;
  std::size_t row_samples_;
  std::optional<FftCheck> fft_;
  std::optional<GemmCheck> gemm_;
};

StepType workload_step(Workload workload, Capability capability, std::string help) {
  return {.name = std::string{to_string(workload)},
          .help = std::move(help),
          .capability = capability,
          .make = [workload](const Point& point) {
            return std::make_unique<WorkloadStep>(point, workload);
          }};
}

}  // namespace

std::vector<StepType> workload_steps() {
  std::vector steps{
      workload_step(Workload::fft, Capability::fft, "The FFT of each row of a job's complex64"),
      workload_step(Workload::gemm, Capability::gemm,
                    "Multiplies a job's float32, in rows of 1024, by a matrix"),
      workload_step(Workload::gemm_fp16, Capability::gemm_fp16, "The same with FP16 inputs")};
  steps.front().attributes = {
      Attribute::integer("fft.length", 1024, 2, 1 << 24, "Samples in a row")};
  return steps;
}

}  // namespace headrace::bench
