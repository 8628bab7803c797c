#include "core/host_executor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/quiet_thread.hpp"

namespace headrace::detail {
namespace {

constexpr std::size_t max_worker_threads = 256;

/// The work is done in `reap()`, so that submitting never takes long.
class InlineExecutor final : public Executor {
 public:
  explicit InlineExecutor(std::unique_ptr<HostWorker> worker) : worker_(std::move(worker)) {}

  std::size_t launch(std::span<Task* const> tasks) noexcept override { return tasks.size(); }
  std::size_t reap(std::span<Task* const> tasks) noexcept override {
    worker_->run(tasks);
    return tasks.size();
  }
  Clock::time_point prepare_to_sleep(Engine& /*engine*/) noexcept override {
    return Clock::time_point::min();
  }
  void abandon() noexcept override {}
  Chain output(const Task& task) const noexcept override { return worker_->output(task); }

 private:
  std::unique_ptr<HostWorker> worker_;
};

/// A worker's thread, and the ring by which the engine's thread feeds it. Each side raises its flag
/// and then reads the other's count, and writes its own count and then reads the other's flag. All
/// are sequentially consistent, so no wake-up is lost.
class WorkerThread {
 public:
  static constexpr std::uint32_t capacity = 256;

  explicit WorkerThread(std::unique_ptr<HostWorker> worker)
      : worker_(std::move(worker)), thread_(start_quiet_thread([this] { work(); })) {}
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;

  ~WorkerThread() {
    skipping_ = closing_ = true;
    published_ = ++pushed_;
    published_.notify_one();
    thread_.join();
  }

  const HostWorker& worker() const noexcept { return *worker_; }
  bool full() const noexcept { return pushed_ - reaped_ == capacity; }
  std::uint32_t backlog() const noexcept { return pushed_ - done_.load(std::memory_order_relaxed); }
  void push(Task& task) noexcept { ring_[pushed_++ % capacity] = &task; }

  void publish() noexcept {
    if (published_.load(std::memory_order_relaxed) == pushed_) return;
    published_ = pushed_;
    published_.notify_one();
  }

  /// Takes the oldest task, if that has finished.
  bool reap() noexcept {
    if (done_ == reaped_) return false;
    ++reaped_;
    return true;
  }

  /// Returns false if the oldest task has finished already.
  bool wake_when_done(Engine& engine) noexcept {
    sleeper_ = &engine;
    return done_ == reaped_;
  }

  void skip_the_rest() noexcept { skipping_ = true; }

  void drain() noexcept {
    for (std::uint32_t done = done_; done != pushed_; done = done_) done_.wait(done);
    reaped_ = pushed_;
    skipping_ = false;
  }

 private:
  void work() noexcept {
    for (std::uint32_t next = 0;;) {
      published_.wait(next);
      if (closing_) return;
      if (!skipping_) worker_->run({&ring_[next % capacity], 1});
      done_ = ++next;
      done_.notify_one();
      if (sleeper_ == nullptr) continue;
      if (Engine* const engine = sleeper_.exchange(nullptr)) engine->wake();
    }
  }

  std::unique_ptr<HostWorker> worker_;
  std::array<Task*, capacity> ring_{};
  // Counts of tasks. They wrap, and have a futex's width.
  std::uint32_t pushed_ = 0;
  std::uint32_t reaped_ = 0;
  alignas(128) std::atomic<std::uint32_t> published_{0};
  std::atomic<bool> skipping_{false};
  std::atomic<bool> closing_{false};
  alignas(128) std::atomic<std::uint32_t> done_{0};
  std::atomic<Engine*> sleeper_{nullptr};
  std::thread thread_;
};

class ThreadedExecutor final : public Executor {
 public:
  explicit ThreadedExecutor(std::vector<std::unique_ptr<WorkerThread>> threads)
      : threads_(std::move(threads)), given_to_(threads_.size() * WorkerThread::capacity) {}

  std::size_t launch(std::span<Task* const> tasks) noexcept override {
    std::size_t count = 0;
    for (; count < tasks.size(); ++count) {
      WorkerThread& thread = choose(*tasks[count]);
      if (thread.full()) break;
      thread.push(*tasks[count]);
      given_to_[launched_++ % given_to_.size()] = &thread;
    }
    for (const auto& thread : threads_) thread->publish();
    return count;
  }

  std::size_t reap(std::span<Task* const> tasks) noexcept override {
    std::size_t count = 0;
    for (; count < tasks.size() && oldest().reap(); ++count) ++reaped_;
    return count;
  }

  Clock::time_point prepare_to_sleep(Engine& engine) noexcept override {
    return oldest().wake_when_done(engine) ? Clock::time_point::max() : Clock::time_point::min();
  }

  void abandon() noexcept override {
    for (const auto& thread : threads_) thread->skip_the_rest();
    for (const auto& thread : threads_) thread->drain();
    reaped_ = launched_;
  }

  Chain output(const Task& task) const noexcept override {
    return threads_.front()->worker().output(task);
  }

 private:
  WorkerThread& oldest() const noexcept { return *given_to_[reaped_ % given_to_.size()]; }

  WorkerThread& choose(const Task& task) const noexcept {
    if (const void* const key = threads_.front()->worker().sequence_key(task)) {
      return *threads_[splitmix64(reinterpret_cast<std::uintptr_t>(key), 0) % threads_.size()];
    }
    return **std::ranges::min_element(threads_, {}, [](const auto& thread) {
      return std::pair{thread->full(), thread->backlog()};
    });
  }

  std::vector<std::unique_ptr<WorkerThread>> threads_;
  std::vector<WorkerThread*> given_to_;  // A ring, in the order launched.
  std::uint64_t launched_ = 0;
  std::uint64_t reaped_ = 0;
};

}  // namespace

std::unique_ptr<Executor> make_host_executor(
    const Device& device, Capability capability,
    const std::function<std::unique_ptr<HostWorker>()>& make_worker) {
  if (device.info().kind != DeviceKind::cpu || !device.has(capability)) {
    throw SetupError(fmt::format("{} cannot run {} tasks; open the device 'cpu'", device.name(),
                                 to_string(capability)));
  }
  const std::size_t count = device.options().worker_threads;
  if (count == 0) return std::make_unique<InlineExecutor>(make_worker());
  if (count > max_worker_threads) {
    throw SetupError(fmt::format("a context cannot have {} worker threads; choose 0 to {}", count,
                                 max_worker_threads));
  }
  std::vector<std::unique_ptr<WorkerThread>> threads(count);
  for (auto& thread : threads) thread = std::make_unique<WorkerThread>(make_worker());
  return std::make_unique<ThreadedExecutor>(std::move(threads));
}

}  // namespace headrace::detail
