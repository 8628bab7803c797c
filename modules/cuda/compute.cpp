#include "compute.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/arithmetic.hpp"
#include "kernels.hpp"
#include "plans.hpp"
#include "runtime.hpp"

namespace headrace::cuda {
namespace {

using compute::Placement;

/// Tasks run in order on one stream. A second stream copies the sources of later placements into
/// staging buffers meanwhile, so that the link never waits for a kernel.
class GpuBackend final : public compute::Backend {
 public:
  GpuBackend(int ordinal, const Device& device, const compute::Config& config)
      : Backend(device, config),
        ordinal_(ordinal),
        stage_bytes_(detail::round_up(config.staging_bytes, staging_alignment) + staging_alignment),
        staging_(allocate_on_gpu(stages * stage_bytes_)),
        lists_(allocate_mapped(stages * config.max_placements * sizeof(Placement))),
        range_counts_(allocate_mapped(max_launched * sizeof(unsigned))) {
    for (Launched& launched : launched_) launched.finished = make_event();
  }

  GpuBackend(const GpuBackend&) = delete;
  GpuBackend& operator=(const GpuBackend&) = delete;
  ~GpuBackend() override { abandon(); }

  std::unique_ptr<compute::PlanBackend> plan(const compute::PlanShape& shape,
                                             std::span<const float> weights) override {
    const CurrentGpu current{ordinal_};
    return make_plan(*this, shape, weights, work_stream_);
  }

  std::shared_ptr<void> stream() const noexcept override { return work_stream_; }

  std::size_t launch(std::span<Task* const> tasks) noexcept override {
    const CurrentGpu current{ordinal_};
    std::size_t count = 0;
    for (; count < tasks.size() && next_task_ - oldest_task_ < max_launched; ++count) {
      const auto& task = static_cast<const compute::Task&>(*tasks[count]);
      const bool places = task.kind() == compute::Task::Kind::place;
      if (places && next_stage_ - oldest_stage_ == stages) break;

      Launched& launched = launched_[next_task_ % max_launched];
      launched.outcome = check(task);
      const bool queued = launched.outcome != Status::ok ||
                          (places ? enqueue(static_cast<const compute::Place&>(task))
                                  : enqueue(static_cast<const compute::Transform&>(task)));
      if (!queued || cudaEventRecord(launched.finished.get(), work_stream_.get()) != cudaSuccess) {
        launched.outcome = Status::device_failed;
        synchronize();  // Part of it may be queued, and reading the caller's memory.
      }
      ++next_task_;
      next_stage_ += places ? 1 : 0;
    }
    return count;
  }

  std::size_t reap(std::span<Task* const> tasks) noexcept override {
    std::size_t count = 0;
    for (; count < tasks.size(); ++count) {
      const cudaError_t result = cudaEventQuery(oldest().finished.get());
      if (result == cudaErrorNotReady) break;
      auto& task = static_cast<compute::Task&>(*tasks[count]);
      const Status outcome = result == cudaSuccess ? oldest().outcome : Status::device_failed;
      set_outcome(task, outcome);
      if (task.kind() == compute::Task::Kind::place) {
        ++oldest_stage_;
      } else {
        static_cast<compute::Transform&>(task).rows_out_of_range =
            outcome == Status::ok ? *range_count(oldest_task_) : 0;
      }
      ++oldest_task_;
    }
    return count;
  }

  // A stream callback could wake the engine, but costs the link a tenth of its rate. So the engine
  // looks again by the clock, less often the longer a task takes.
  Clock::time_point prepare_to_sleep(Engine& /*engine*/) noexcept override {
    const Clock::time_point now = Clock::now();
    if (std::exchange(next_to_await_, oldest_task_ + 1) <= oldest_task_) awaited_since_ = now;
    return now + std::clamp<Clock::duration>((now - awaited_since_) / 4, shortest_nap, longest_nap);
  }

  void abandon() noexcept override {
    synchronize();
    oldest_task_ = next_task_;
    oldest_stage_ = next_stage_;
  }

 private:
  static constexpr std::chrono::microseconds shortest_nap{50};
  static constexpr std::chrono::microseconds longest_nap{2000};
  static constexpr std::size_t max_launched = 256;
  // Each placement in flight has a stage: a staging buffer and a list.
  static constexpr std::size_t stages = 8;
  static constexpr std::size_t staging_alignment = 256;

  struct Launched {
    Event finished;
    Status outcome = Status::ok;
  };

  bool enqueue(const compute::Place& task) noexcept {
    if (task.placements.empty()) return true;
    const std::size_t stage = next_stage_ % stages;
    auto* const list = reinterpret_cast<Placement*>(lists_.get()) + stage * config().max_placements;
    std::ranges::copy(task.placements, list);

    const std::byte* source = task.source.data();
    const std::size_t source_bytes = task.source.size_bytes();
    if (task.source.on_host() && source_bytes != 0 && source_bytes <= config().staging_bytes) {
      // The copy engine is fastest between addresses that are aligned alike.
      std::byte* const staged = staging_.get() + stage * stage_bytes_ +
                                reinterpret_cast<std::uintptr_t>(source) % staging_alignment;
      if (cudaMemcpyAsync(staged, source, source_bytes, cudaMemcpyHostToDevice,
                          copy_stream_.get()) != cudaSuccess ||
          cudaEventRecord(copied_.get(), copy_stream_.get()) != cudaSuccess ||
          cudaStreamWaitEvent(work_stream_.get(), copied_.get()) != cudaSuccess) {
        return false;
      }
      source = staged;
    }
    const auto address = [](const Buffer& buffer) {
      return buffer.empty() ? nullptr : buffer.data();
    };
    return cudaSuccess ==
           launch_place(task.sample_type,
                        {.source = source,
                         .placements = list,
                         .count = static_cast<std::uint32_t>(task.placements.size()),
                         .payload_bytes = static_cast<std::uint32_t>(task.payload_bytes),
                         .samples = task.samples.data(),
                         .payloads = address(task.payloads),
                         .mask = address(task.mask)},
                        work_stream_.get());
  }

  bool enqueue(const compute::Transform& task) noexcept {
    *range_count(next_task_) = 0;
    return static_cast<GpuPlan&>(task.plan->backend())
        .enqueue(reinterpret_cast<const float*>(task.input.data()), task.output.data(),
                 range_count(next_task_));
  }

  unsigned* range_count(std::uint64_t task) const noexcept {
    return reinterpret_cast<unsigned*>(range_counts_.get()) + task % max_launched;
  }

  const Launched& oldest() const noexcept { return launched_[oldest_task_ % max_launched]; }

  void synchronize() const noexcept {
    cudaStreamSynchronize(copy_stream_.get());
    cudaStreamSynchronize(work_stream_.get());
  }

  int ordinal_;
  Stream copy_stream_ = make_stream();
  Stream work_stream_ = make_stream();
  Event copied_ = make_event();
  std::size_t stage_bytes_;
  std::shared_ptr<std::byte> staging_;
  // Kernels read the lists in place: a second, small copy would stall the link between large ones.
  std::shared_ptr<std::byte> lists_;
  std::shared_ptr<std::byte> range_counts_;
  std::array<Launched, max_launched> launched_;

  std::uint64_t next_task_ = 0;
  std::uint64_t oldest_task_ = 0;
  std::uint64_t next_to_await_ = 0;
  Clock::time_point awaited_since_;
  std::uint64_t next_stage_ = 0;
  std::uint64_t oldest_stage_ = 0;
};

}  // namespace

std::unique_ptr<compute::Backend> make_compute_backend(int ordinal, const Device& device,
                                                       const compute::Config& config) {
  return std::make_unique<GpuBackend>(ordinal, device, config);
}

}  // namespace headrace::cuda
