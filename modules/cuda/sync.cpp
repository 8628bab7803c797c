#include "sync.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <list>
#include <mutex>
#include <new>
#include <utility>

#include "pinning.hpp"
#include "runtime.hpp"
#include "sync_kernel.hpp"

namespace headrace::cuda {
namespace {

using Word = std::atomic_ref<std::uint64_t>;

/// What the kernels of one handle use.
struct Workspace {
  explicit Workspace(std::shared_ptr<sync::Counter> shared)
      : counter(std::move(shared)),
        pinned(pin(std::as_writable_bytes(std::span{counter.get(), 1}), Access::read_write)) {}

  bool waiting() const noexcept { return Word{control->waits_ended} != waits; }
  bool idle() const noexcept { return !waiting() && Word{control->others_ended} == others; }

  void cancel(bool for_good) const noexcept {
    const std::uint64_t below =
        for_good ? std::numeric_limits<std::uint64_t>::max() : numbered.load();
    const Word word{control->cancelled_below};
    for (std::uint64_t now = word; now < below && !word.compare_exchange_weak(now, below);) {
    }
  }

  std::shared_ptr<sync::Counter> counter;
  std::shared_ptr<void> pinned;
  std::shared_ptr<std::byte> control_memory = allocate_mapped(sizeof(SyncControl));
  SyncControl* control = new (control_memory.get()) SyncControl{};
  std::atomic<std::uint64_t> numbered{0};
  // Kernels launched.
  std::atomic<std::uint64_t> waits{0};
  std::atomic<std::uint64_t> others{0};
  bool retired = false;
};

/// Unpinning memory waits for running kernels, which may be the waits of other events. So a
/// workspace outlives its event until none waits. Never destroyed, since static events may go last.
class Workspaces {
 public:
  static Workspaces& all() {
    static Workspaces& workspaces = *new Workspaces;
    return workspaces;
  }

  Workspace& add(std::shared_ptr<sync::Counter> counter) {
    std::list<Workspace> one;
    Workspace& workspace = one.emplace_back(std::move(counter));
    const std::scoped_lock lock{mutex_};
    list_.splice(list_.end(), one);
    // Handlers run last first, so this precedes CUDA's own and the destructors of earlier statics.
    if (!std::exchange(cancels_at_exit_, true)) std::atexit([] { all().cancel_all(); });
    return workspace;
  }

  void retire(Workspace& workspace) noexcept {
    workspace.cancel(true);
    std::list<Workspace> unused;  // Freed after the lock has gone.
    const std::scoped_lock lock{mutex_};
    workspace.retired = true;
    if (std::ranges::any_of(list_, &Workspace::waiting)) return;
    for (auto next = list_.begin(); next != list_.end();) {
      const auto one = next++;
      if (one->retired && one->idle()) unused.splice(unused.end(), list_, one);
    }
  }

 private:
  void cancel_all() noexcept {
    const std::scoped_lock lock{mutex_};
    for (const Workspace& workspace : list_) workspace.cancel(true);
  }

  std::mutex mutex_;
  std::list<Workspace> list_;
  bool cancels_at_exit_ = false;
};

class GpuStreams final : public sync::Streams {
 public:
  GpuStreams(int ordinal, std::shared_ptr<sync::Counter> counter, std::size_t side)
      : ordinal_(ordinal), side_(side), workspace_(Workspaces::all().add(std::move(counter))) {}
  GpuStreams(const GpuStreams&) = delete;
  GpuStreams& operator=(const GpuStreams&) = delete;
  ~GpuStreams() override { Workspaces::all().retire(workspace_); }

  Status enqueue(NativeStream stream, const sync::StreamOperation& operation) noexcept override {
    const CurrentGpu current{ordinal_};
    // A graph would run the kernel any number of times, and after the event has gone.
    cudaStreamCaptureStatus capture{};
    if (cudaStreamIsCapturing(stream, &capture) != cudaSuccess) return failed();
    if (capture != cudaStreamCaptureStatusNone) return Status::invalid_argument;

    const bool waits = operation.kind == sync::Task::Kind::wait;
    std::atomic<std::uint64_t>& launched = waits ? workspace_.waits : workspace_.others;
    ++launched;
    const SyncArguments arguments{.counter = workspace_.counter.get(),
                                  .side = side_,
                                  .control = workspace_.control,
                                  .wait_number = waits ? workspace_.numbered++ : 0,
                                  .operation = operation};
    if (launch_sync(arguments, stream) == cudaSuccess) return Status::ok;
    --launched;
    return failed();
  }

  void cancel(bool for_good) noexcept override { workspace_.cancel(for_good); }

  Status take_failure() noexcept override {
    const auto grew = [](std::uint64_t& count, std::atomic<std::uint64_t>& reported) {
      const std::uint64_t now = Word{count};
      return reported.exchange(now) != now;
    };
    const bool timed_out = grew(workspace_.control->waits_timed_out, timeouts_reported_);
    if (grew(workspace_.control->waits_cancelled, cancels_reported_)) return Status::cancelled;
    return timed_out ? Status::again : Status::ok;
  }

 private:
  static Status failed() noexcept {
    cudaGetLastError();
    return Status::device_failed;
  }

  int ordinal_;
  std::size_t side_;
  Workspace& workspace_;
  std::atomic<std::uint64_t> timeouts_reported_{0};
  std::atomic<std::uint64_t> cancels_reported_{0};
};

}  // namespace

std::unique_ptr<sync::Streams> make_sync_streams(int ordinal,
                                                 std::shared_ptr<sync::Counter> counter,
                                                 std::size_t side) {
  require(load_sync_kernel(), "load a kernel");
  return std::make_unique<GpuStreams>(ordinal, std::move(counter), side);
}

}  // namespace headrace::cuda
