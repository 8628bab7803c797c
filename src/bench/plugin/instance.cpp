#include "bench/plugin/instance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "core/quiet_thread.hpp"

namespace headrace::bench::plugin {
namespace {

void require(headrace_error error, std::string_view function) {
  if (error == nullptr) return;
  const std::string text = one_line(error);
  // CUDA's words for kernels that were compiled for other GPUs.
  if (text.find("no kernel image") != std::string::npos) {
    throw Fault(Layer::build, "wrong_architecture", text + "; give nvcc this GPU's -arch");
  }
  throw Fault(Layer::call, "error", fmt::format("{} returned an error: {}", function, text));
}

void require_fit(std::string_view attribute, std::uint32_t value, std::uint32_t most) {
  if (most != 0 && value > most) {
    throw SetupError(fmt::format("{} cannot be {}: the workload can run {} on this device",
                                 attribute, value, most));
  }
}

/// Those that the blocks leave free, if there are any.
detail::Cores cores_apart_from(const detail::Cores& taken) {
  detail::Cores cores = detail::allowed_cores();
  std::erase_if(cores, [&](unsigned core) { return std::ranges::count(taken, core) != 0; });
  return cores;
}

}  // namespace

/// What the workload's threads use. They share it, since they cannot be made to end.
class Instance::Work {
 public:
  Work(const Table& table, const Settings& settings, const Device& device)
      : launch(table.description, settings, device),
        functions(table.functions),
        start_(table.starts[settings.workload]),
        cores_(table.description.on_gpu ? detail::Cores{} : settings.cores) {}
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() {
    if (initialised_ && functions.teardown != nullptr) functions.teardown(state);
  }

  void init() {
    if (functions.init != nullptr) require(functions.init(launch.for_block(0), &state), "init");
    initialised_ = true;
  }

  /// Returns when the workload has ended.
  void run() noexcept {
    std::vector<std::thread> threads;
    attempt([&] {
      threads.reserve(launch.start_calls());
      for (std::uint32_t block = 1; block < launch.start_calls(); ++block) {
        threads.push_back(detail::start_quiet_thread([this, block] { run_block(block); }));
      }
    });
    run_block(0);
    for (std::thread& thread : threads) thread.join();
    if (functions.synchronize != nullptr) {
      attempt([&] { require(functions.synchronize(state), "synchronize"); });
    }
    const std::scoped_lock lock{mutex_};
    ended_ = true;
    changed_.notify_all();
  }

  bool ends_within(Clock::duration time) {
    std::unique_lock lock{mutex_};
    return changed_.wait_for(lock, time, [&] { return ended_; });
  }

  /// Throws the first failure, if there was one, and otherwise says whether the workload has ended.
  bool check() {
    const std::scoped_lock lock{mutex_};
    if (failure_) std::rethrow_exception(failure_);
    return ended_;
  }

  const Launch launch;
  const headrace_plugin functions;
  void* state = nullptr;

 private:
  void run_block(std::uint32_t block) noexcept {
    attempt([&] {
      if (!cores_.empty()) {
        detail::pin_thread(::pthread_self(), {&cores_[block % cores_.size()], 1});
      }
      require(start_(state, launch.for_block(block)), "start");
    });
  }

  template <typename Step>
  void attempt(Step step) noexcept {
    try {
      step();
    } catch (const Error&) {
      fail(std::current_exception());
    } catch (...) {
      fail(std::make_exception_ptr(
          Fault(Layer::call, "error", "it threw an exception; return a message in its place")));
    }
  }

  void fail(std::exception_ptr failure) {
    const std::scoped_lock lock{mutex_};
    if (!failure_) failure_ = std::move(failure);
  }

  decltype(headrace_workload::start) start_;
  detail::Cores cores_;
  bool initialised_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool ended_ = false;
  std::exception_ptr failure_;
};

Instance::Instance(const Table& table, Settings settings, const Device& device,
                   const Announce& announce)
    : settings_(std::move(settings)),
      workload_(table.description.workloads[settings_.workload]),
      on_gpu_(table.description.on_gpu),
      work_(std::make_shared<Work>(table, settings_, device)) {
  if (workload_.has_queues()) pump_.emplace(work_->launch, settings_);
  announce("init");
  work_->init();
  announce("query_device");
  query_device();
}

Instance::~Instance() { halt(); }

void Instance::query_device() {
  if (work_->functions.query_device == nullptr) return;
  headrace_device_info info{HEADRACE_HEADER(headrace_device_info)};
  require(work_->functions.query_device(work_->state, &info), "query_device");
  device_name_ = one_line(info.name, sizeof info.name);
  runtime_ = one_line(info.runtime, sizeof info.runtime);
  require_fit("plugin.threads_per_block", settings_.threads_per_block, info.max_threads_per_block);
  require_fit("plugin.blocks", settings_.blocks, info.max_block_count);
}

void Instance::start() {
  if (pump_) pump_->start(on_gpu_ ? settings_.cores : cores_apart_from(settings_.cores));
  thread_ = detail::start_quiet_thread([work = work_] { work->run(); });
}

Tally Instance::totals() {
  if (pump_) pump_->check();
  const bool ended = work_->check();
  const Tally now = work_->launch.totals(false);
  if (ended && now.packets == 0) throw no_work_fault();
  if (ended) {
    throw Fault(Layer::call, "ended_early",
                "it ended before the stop flag was set; loop until headrace_should_stop(), and "
                "wait for a kernel in synchronize");
  }
  if (now.packets < totals_.packets || now.bytes < totals_.bytes) {
    throw Fault(Layer::call, "wrong_counts",
                "its totals fell; give headrace_set_totals() the block's sums since it started");
  }
  return totals_ = now;
}

/// A slow workload leaves some unread, and the comparison allows for them.
void Instance::drain() {
  pump_->drain();
  const Clock::time_point deadline = Clock::now() + settings_.timeout;
  while (!pump_->drained() && totals().packets != 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds{200});
  }
}

bool Instance::halt() noexcept {
  if (!thread_.joinable()) return true;
  work_->launch.set_stop();
  const bool ended = work_->ends_within(settings_.timeout);
  ended ? thread_.join() : thread_.detach();
  return ended;
}

Tally Instance::stop() {
  if (pump_) drain();
  const bool ended = halt();
  work_->check();
  totals_ = work_->launch.totals(ended);
  if (!ended && totals_.packets == 0) {
    throw Fault(Layer::call, "hang",
                fmt::format("it counted nothing, and still ran {} ms after the stop flag was set; "
                            "look for a wait that never ends",
                            settings_.timeout.count()));
  }
  if (!ended) {
    throw Fault(Layer::call, "stop_ignored",
                fmt::format("it still ran {} ms after the stop flag was set; ask "
                            "headrace_should_stop() in every loop",
                            settings_.timeout.count()));
  }
  if (pump_) traffic_ = pump_->finish(settings_.timeout);
  return totals_;
}

std::string Instance::mismatch() const {
  if (!traffic_) return {};
  const Tally& expected = traffic_->expected;
  if (totals_.packets != expected.packets || totals_.bytes != expected.bytes) {
    return fmt::format(
        "the workload counted {} packets of {} bytes in all, and the other end {} "
        "of {}; count each packet that is released or published once",
        totals_.packets, totals_.bytes, expected.packets, expected.bytes);
  }
  if ((workload_.flags & HEADRACE_WORKLOAD_CHECKSUM) != 0 && traffic_->knows_checksum &&
      totals_.checksum != expected.checksum) {
    return "the workload's checksum of its packets is not the other end's; use a slot only while "
           "the ring offers it";
  }
  return {};
}

Fault no_work_fault() {
  return {Layer::call, "no_work",
          "it counted no work; call headrace_set_totals() as jobs are done, and wait for a kernel "
          "in synchronize"};
}

}  // namespace headrace::bench::plugin
