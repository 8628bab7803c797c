#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bench/remote/links.hpp"
#include "bench/remote/pattern.hpp"
#include "bench/remote/steps.hpp"
#include "jobs/announce.hpp"

namespace headrace::bench::remote {
namespace {

using namespace std::chrono_literals;

constexpr auto flush_timeout = 10s;

struct Settings {
  Route route;
  std::size_t burst;
};

void count_loss(const Route& route, std::uint64_t sent, std::uint64_t received,
                Findings& findings) {
  findings.counts["lost"] += sent - std::min(sent, received);
  const bool lossy = route.uri ? can_lose(route.transport) : Loop::can_lose(route.transport);
  if (sent == received || lossy) return;
  findings.fail(fmt::format("{} packets were sent over {}, which loses none, and {} arrived", sent,
                            route.transport, received));
}

/// What receiving and sending share.
class LinkStep : public Step {
 public:
  LinkStep(const Point& point, Settings settings) : point_(point), settings_(std::move(settings)) {}

  void prepare(jobs::Messages& messages) final {
    messages_ = &messages;
    announce(settings_.route, point_, messages);
  }
  void before_run() override { links_.emplace(settings_.route, point_); }

 protected:
  const Point& point_;
  Settings settings_;
  jobs::Messages* messages_ = nullptr;
  std::optional<Links> links_;
};

// A packet is copied into its job, since an output must outlast any hold on a queue's pool.
class ReceiveStage final : public Stage {
 public:
  ReceiveStage(const StageSetup& setup, const Settings& settings, Links& links)
      : engine_(setup.engine),
        thread_(setup.thread),
        settings_(settings),
        links_(links),
        packet_bytes_(setup.input_bytes),
        inlet_(links.listen(thread_, engine_, packet_bytes_)) {}

  std::size_t finish(std::span<Job> jobs) override {
    const std::span packets = inlet_->take(std::min(jobs.size(), settings_.burst));
    if (const Peer* const peer = links_.peer(thread_); packets.empty() && peer != nullptr) {
      peer->check();
    }
    received_ += packets.size();
    std::size_t done = 0;
    for (const net::Packet& packet : packets) {
      Job& job = jobs[done];
      const std::size_t bytes = gather(packet, {job.room.data(), packet_bytes_});
      if (bytes > packet_bytes_) {
        ++oversized_;
        continue;
      }
      job.output = job.room.slice(0, bytes);
      ++done;
    }
    return done;
  }

  bool exhausted() const noexcept override { return inlet_->ended(); }

  void settle() override {
    Peer* const peer = links_.peer(thread_);
    if (peer == nullptr) return;
    sent_ = peer->finish(0).count;
    drain(engine_, *inlet_, links_.listening(thread_).source, *sent_ - std::min(*sent_, received_),
          [this](std::span<const net::Packet> packets) { received_ += packets.size(); });
  }

  void report(Findings& findings) override {
    const std::vector<std::string> warnings = inlet_->report().warnings;
    findings.notes.insert(findings.notes.end(), warnings.begin(), warnings.end());
    findings.counts["received"] += received_;
    if (oversized_ != 0) findings.counts["oversized"] += oversized_;
    if (!sent_) {
      findings.counts["source_drops"] += inlet_->drops();
      return;
    }
    findings.counts["far_sent"] += *sent_;
    count_loss(settings_.route, *sent_, received_, findings);
  }

 private:
  Engine& engine_;
  std::size_t thread_;
  const Settings& settings_;
  Links& links_;
  std::size_t packet_bytes_;
  std::unique_ptr<Inlet> inlet_;
  std::uint64_t received_ = 0;
  std::uint64_t oversized_ = 0;
  std::optional<std::uint64_t> sent_;
};

class ReceiveStep final : public LinkStep {
 public:
  using LinkStep::LinkStep;

  std::size_t room_bytes(std::size_t input_bytes) const override {
    settings_.route.check_size(input_bytes);
    return input_bytes;
  }

  void before_run() override {
    LinkStep::before_run();
    if (settings_.route.has_peer || settings_.route.transport == "mem") pattern_.emplace(size());
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    require_host_memory(setup.jobs);
    return std::make_unique<ReceiveStage>(setup, settings_, *links_);
  }

  void all_open() override {
    if (!pattern_) jobs::announce(links_->listening(0).source, *messages_);
    links_->start_senders(size());
  }

  std::optional<bool> check(std::size_t /*job*/, ByteView /*input*/,
                            ByteView output) const override {
    return pattern_ ? std::optional{pattern_->matches(output)} : std::nullopt;
  }

  void after_run(RunCounts& /*counts*/, Findings& findings) override {
    links_->report(findings);
    links_.reset();
  }

 private:
  std::size_t size() const { return point_.options.job_bytes.value(); }

  std::optional<Pattern> pattern_;
};

/// What one thread sent.
struct Sent {
  std::uint64_t packets = 0;
  Clock::duration span{0};  ///< From the first to the last.
  std::set<std::uint64_t> digests;
};

class SendStage final : public Stage {
 public:
  SendStage(const StageSetup& setup, std::size_t burst, std::unique_ptr<Outlet> outlet,
            const Peer* peer, Sent& sent)
      : engine_(setup.engine),
        burst_(burst),
        outlet_(std::move(outlet)),
        peer_(peer),
        sent_(sent),
        digests_(setup.jobs.size()) {}

  std::size_t finish(std::span<Job> jobs) override {
    if (peer_ != nullptr) peer_->check();
    const std::span frames = outlet_->acquire(std::min(jobs.size(), burst_));
    if (frames.empty()) return 0;
    for (std::size_t at = 0; at < frames.size(); ++at) {
      Job& job = jobs[at];
      frames[at] = frames[at].first(job.input.size_bytes());
      std::copy_n(job.input.data(), job.input.size_bytes(), frames[at].data());
      job.output = job.input;
      if (!digests_[job.index]) digests_[job.index] = digest(frames[at]);
    }
    last_ = Clock::now();
    if (packets_ == 0) first_ = last_;
    outlet_->send(frames);
    packets_ += frames.size();
    return frames.size();
  }

  void settle() override {
    if (!engine_.run_until([this] { return outlet_->flush(); }, Clock::now() + flush_timeout)) {
      throw Error("the last packets could not be sent in 10 s; see why the receiver stopped");
    }
    sent_ = {packets_, last_ - first_, {}};
    for (const std::optional<std::uint64_t>& job : digests_) {
      if (job) sent_.digests.insert(*job);
    }
  }

 private:
  Engine& engine_;
  std::size_t burst_;
  std::unique_ptr<Outlet> outlet_;
  const Peer* peer_;
  Sent& sent_;
  std::vector<std::optional<std::uint64_t>> digests_;  // Of each job, on its first lap.
  std::uint64_t packets_ = 0;
  Clock::time_point first_;
  Clock::time_point last_;
};

class SendStep final : public LinkStep {
 public:
  using LinkStep::LinkStep;

  std::size_t room_bytes(std::size_t input_bytes) const override {
    settings_.route.check_size(input_bytes);
    return 0;
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    require_host_memory(setup.jobs);
    auto outlet = links_->connect(setup.thread, setup.engine, setup.input_bytes);
    return std::make_unique<SendStage>(setup, settings_.burst, std::move(outlet),
                                       links_->peer(setup.thread), sent_[setup.thread]);
  }

  void after_run(RunCounts& counts, Findings& findings) override {
    std::uint64_t sent = 0;
    for (const Sent& thread : sent_) sent += thread.packets;
    findings.counts["sent"] += sent;
    if (settings_.route.has_peer) {
      count_at_receivers(sent, counts, findings);
    } else {
      findings.notes.emplace_back("the receiver is not ours, so the figures are the sender's");
    }
    links_->report(findings);
    links_.reset();
  }

 private:
  void count_at_receivers(std::uint64_t sent, RunCounts& counts, Findings& findings) const {
    std::uint64_t received = 0;
    Clock::duration lag{0};
    for (std::size_t thread = 0; thread < sent_.size(); ++thread) {
      const PeerReport far = links_->peer(thread)->finish(sent_[thread].packets);
      received += far.count;
      lag = std::max(lag, far.span - sent_[thread].span);
      count_loss(settings_.route, sent_[thread].packets, far.count, findings);
      check_samples(sent_[thread], far, findings);
    }
    findings.counts["far_received"] += received;
    if (sent == 0) return;
    if (received == 0) {
      throw Error(fmt::format("none of {} packets arrived; check the firewall and the MTU", sent));
    }
    const auto share_that_arrived = [&](std::uint64_t count) {
      return static_cast<std::uint64_t>(__uint128_t{count} * std::min(received, sent) / sent);
    };
    counts.timed = {share_that_arrived(counts.timed.jobs), share_that_arrived(counts.timed.bytes)};
    counts.seconds += std::chrono::duration<double>{lag}.count();
  }

  // A pool's jobs give the same packets on every lap, unless a source makes them.
  void check_samples(const Sent& sent, const PeerReport& far, Findings& findings) const {
    if (point_.has_source) return;
    for (const std::uint64_t sample : far.digests) {
      if (sent.digests.contains(sample)) {
        findings.pass();
      } else {
        findings.fail("the far end received a packet that is none of those sent");
      }
    }
  }

  std::vector<Sent> sent_ = std::vector<Sent>(point_.cores.size());
};

/// `library` is what the step's attributes are named after.
StepType packet_step(std::string name, std::string help, Role role, const std::string& library,
                     const std::string& transport) {
  const std::string uri = library + ".uri";
  const std::string burst = library + ".max-burst-size";
  return {
      .name = std::move(name),
      .help = std::move(help),
      .role = role,
      .attributes = {Attribute::text(uri, transport,
                                     "A transport's name, for both ends, or this end's URI"),
                     Attribute::integer(burst, 64, 1, max_burst, "The most packets in one call")},
      .takes_companion = true,
      .make = [=](const Point& point) -> std::unique_ptr<Step> {
        const bool receives = role == Role::source;
        Settings settings{{point.attributes.text(uri), uri,
                           receives ? PeerKind::sender : PeerKind::receiver, point},
                          point.attributes.count(burst)};
        if (receives) return std::make_unique<ReceiveStep>(point, std::move(settings));
        return std::make_unique<SendStep>(point, std::move(settings));
      }};
}

}  // namespace

std::vector<StepType> packet_steps() {
  return {
      packet_step("eth::rx", "Receives a packet, over any transport", Role::source, "eth", "udp"),
      packet_step("eth::tx", "Sends a packet, over any transport", Role::sink, "eth", "udp"),
      packet_step("rdma::receive", "Receives an RDMA message", Role::source, "rdma", "rdma"),
      packet_step("rdma::send", "Sends an RDMA message", Role::sink, "rdma", "rdma"),
      packet_step("comch", "Sends on a message channel", Role::sink, "comch", "comch"),
      packet_step("comch::receive", "Receives from a message channel", Role::source, "comch",
                  "comch")};
}

}  // namespace headrace::bench::remote
