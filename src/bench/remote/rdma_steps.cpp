#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "bench/remote/links.hpp"
#include "bench/remote/pattern.hpp"
#include "bench/remote/steps.hpp"

namespace headrace::bench::remote {
namespace {

using namespace std::chrono_literals;

constexpr auto timeout = 30s;
constexpr std::size_t word_bytes = sizeof(std::uint64_t);

template <typename Task>
constexpr bool is_atomic = std::is_base_of_v<rdma::Atomic, Task>;

// Each job has a slot at both ends. The near one is memory that the card knows.
template <typename Task>
class RdmaStage final : public Stage {
 public:
  RdmaStage(const StageSetup& setup, const Point& point, Links& links, const PeerSpec& spec)
      : spec_(spec),
        same_inputs_(point.options.steps.size() == 1),
        slots_(Region::allocate(spec.memory_bytes(), point.device, MemoryKind::host)),
        tasks_(setup.jobs.size()),
        client_(setup.engine, point.device, links.start_listener(setup.thread, spec),
                {.depth = setup.depth}),
        peer_(*links.peer(setup.thread)) {
    batch_.reserve(tasks_.size());
    if constexpr (std::is_same_v<Task, rdma::Write>) {
      const Pattern as_at_far_end{spec.packet_bytes};
      for (const Job& job : setup.jobs)
        as_at_far_end.write_payload(job.index, slot(job.index).data());
    }
    setup.engine.run_until([this] { return client_.state() != ContextState::starting; },
                           Clock::now() + timeout);
    if (client_.state() != ContextState::running) fail("cannot connect");
    client_.register_region(slots_);
  }

  void start(std::span<Job> jobs) override {
    batch_.clear();
    for (const Job& job : jobs) batch_.push_back(&(tasks_[job.index] = task_for(job)));
    if (client_.submit(std::span{batch_}) != jobs.size()) fail("cannot submit a task");
  }

  std::size_t finish(std::span<Job> jobs) override {
    std::size_t done = 0;
    for (; done < jobs.size() && tasks_[jobs[done].index].done(); ++done) {
      Job& job = jobs[done];
      const Task& task = tasks_[job.index];
      if (task.status() != Status::ok) {
        fail(fmt::format("a task ended as {}", to_string(task.status())));
      }
      if constexpr (is_atomic<Task>) {
        in_order_ &= task.previous == finished_++;
        std::memcpy(job.room.data(), &task.previous, word_bytes);
        job.output = job.room.slice(0, word_bytes);
      } else {
        job.output = std::is_same_v<Task, rdma::Read> ? slot(job.index) : job.input;
      }
    }
    return done;
  }

  void warmed_up() override {
    if (std::is_same_v<Task, rdma::Read>)
      std::memset(slots_.buffer().data(), 0, spec_.memory_bytes());
  }

  void settle() override {
    const auto idle = [this] { return client_.in_flight() == 0; };
    if (!client_.engine().run_until(idle, Clock::now() + timeout)) fail("tasks do not complete");
    far_ = peer_.finish(0);
  }

  void report(Findings& findings) override {
    if constexpr (is_atomic<Task>) {
      findings.pass();
      if (!in_order_) findings.fail("an atomic did not find what the one before it had left");
      if (far_.count == started_) return;
      findings.fail(fmt::format("{} atomics brought the far word to {}", started_, far_.count));
    } else if constexpr (std::is_same_v<Task, rdma::Write>) {
      for (std::size_t index = 0; index < std::min(far_.digests.size(), spec_.slots); ++index) {
        findings.pass();
        if (far_.digests[index] == digest({slot(index).data(), spec_.packet_bytes})) continue;
        findings.fail("the far end's memory does not hold what was written");
      }
    }
  }

 private:
  Buffer slot(std::size_t index) const {
    return slots_.buffer(spec_.slot_offset(index), spec_.packet_bytes);
  }

  Task task_for(const Job& job) {
    const std::uint64_t number = started_++;
    const rdma::Remote word{peer_.memory, 0};
    const rdma::Remote far_slot{peer_.memory, spec_.slot_offset(job.index)};
    if constexpr (std::is_same_v<Task, rdma::FetchAdd>) {
      return Task{word, 1};
    } else if constexpr (std::is_same_v<Task, rdma::CompareSwap>) {
      return Task{word, number, number + 1};
    } else if constexpr (std::is_same_v<Task, rdma::Read>) {
      return Task{far_slot, slot(job.index)};
    } else {
      const Buffer source = slot(job.index).slice(0, job.input.size_bytes());
      if (!same_inputs_ || !tasks_[job.index].done()) {
        std::copy_n(job.input.data(), source.size_bytes(), source.data());
      }
      return Task{source, far_slot};
    }
  }

  [[noreturn]] void fail(std::string_view what) const {
    const std::string why = client_.failure();
    throw Error(fmt::format("RDMA failed: {}; {}", what,
                            why.empty() ? "check the link with `rping`" : why));
  }

  PeerSpec spec_;
  bool same_inputs_;  // The data provider's, which need be copied only once.
  Region slots_;
  std::vector<Task> tasks_;
  std::vector<Task*> batch_;
  rdma::Client client_;
  Peer& peer_;
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
  bool in_order_ = true;
  PeerReport far_;
};

template <typename Task>
class RdmaStep final : public Step {
 public:
  explicit RdmaStep(const Point& point)
      : point_(point), route_("rdma", "the transport", PeerKind::memory, point) {}

  std::size_t room_bytes(std::size_t input_bytes) const override {
    route_.check_size(input_bytes);
    if (!is_atomic<Task>) return 0;
    if (input_bytes == word_bytes) return word_bytes;
    throw SetupError("an atomic works on one word; give --uniform-job-size 8");
  }

  void prepare(jobs::Messages& messages) override { announce(route_, point_, messages); }

  void before_run() override {
    links_.emplace(route_, point_);
    if (std::is_same_v<Task, rdma::Read>) pattern_.emplace(point_.options.job_bytes.value());
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    require_host_memory(setup.jobs);
    return std::make_unique<RdmaStage<Task>>(
        setup, point_, *links_, PeerSpec{PeerKind::memory, setup.input_bytes, setup.jobs.size()});
  }

  std::optional<bool> check(std::size_t job, ByteView /*input*/, ByteView output) const override {
    return pattern_ ? std::optional{pattern_->matches(output, job)} : std::nullopt;
  }

  void after_run(RunCounts& /*counts*/, Findings& findings) override {
    links_->report(findings);
    links_.reset();
  }

 private:
  const Point& point_;
  Route route_;
  std::optional<Links> links_;
  std::optional<Pattern> pattern_;
};

template <typename Task>
StepType rdma_step(const char* name, const char* help, Role role) {
  return {.name = name,
          .help = help,
          .role = role,
          .takes_companion = true,
          .make = [](const Point& point) { return std::make_unique<RdmaStep<Task>>(point); }};
}

}  // namespace

std::vector<StepType> rdma_steps() {
  return {
      rdma_step<rdma::Read>("rdma::read", "Reads the far end's memory", Role::source),
      rdma_step<rdma::Write>("rdma::write", "Writes the far end's memory", Role::sink),
      rdma_step<rdma::FetchAdd>("rdma::fetch_add", "Adds to a word at the far end", Role::source),
      rdma_step<rdma::CompareSwap>("rdma::compare_swap", "Compares and swaps a word at the far end",
                                   Role::source)};
}

}  // namespace headrace::bench::remote
