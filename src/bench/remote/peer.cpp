#include "bench/remote/peer.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "bench/remote/ends.hpp"
#include "bench/remote/loop.hpp"
#include "bench/remote/pattern.hpp"
#include "core/quiet_thread.hpp"
#include "net/socket_address.hpp"

namespace headrace::bench::remote {
namespace {

constexpr std::size_t burst = 64;

// Each kind of work has `advance()`, which returns whether it did anything, and `conclude()`.

class Flood {
 public:
  Flood(Engine& engine, const std::string& uri, const PeerSpec& spec, Peer& /*peer*/)
      : pattern_(spec.packet_bytes), outlet_(open_outlet(engine, uri, spec.packet_bytes)) {}

  bool advance() {
    const std::span frames = outlet_->acquire(burst);
    if (frames.empty()) return false;
    for (const net::Frame frame : frames) pattern_.write_payload(made_++, frame.data());
    outlet_->send(frames);
    return true;
  }

  PeerReport conclude(std::uint64_t /*sent*/) { return {.count = outlet_->close()}; }

 private:
  Pattern pattern_;
  std::unique_ptr<Outlet> outlet_;
  std::uint64_t made_ = 0;
};

class Tally {
 public:
  Tally(Engine& engine, const std::string& uri, const PeerSpec& spec, Peer& peer)
      : engine_(engine),
        uri_(uri),
        inlet_(open_inlet(engine, uri, spec.packet_bytes)),
        whole_(spec.packet_bytes) {
    peer.port = port_of(inlet_->report());
    report_.digests.reserve(PeerReport::max_digests);
  }

  bool advance() {
    const std::span packets = inlet_->take(burst);
    if (!packets.empty()) count(packets);
    return !packets.empty();
  }

  PeerReport conclude(std::uint64_t sent) {
    drain(engine_, *inlet_, uri_, sent - std::min(sent, report_.count),
          [this](std::span<const net::Packet> packets) { count(packets); });
    return report_;
  }

 private:
  // Samples grow rarer, so that they cost nothing and still reach the end of any run.
  void count(std::span<const net::Packet> packets) {
    const Clock::time_point now = Clock::now();
    if (report_.count == 0) first_ = now;
    report_.span = now - first_;
    for (; next_sample_ - report_.count < packets.size(); next_sample_ += 1 + next_sample_ / 16) {
      if (report_.digests.size() == PeerReport::max_digests) continue;
      const std::size_t bytes = gather(packets[next_sample_ - report_.count], whole_);
      report_.digests.push_back(bytes <= whole_.size() ? digest(std::span{whole_}.first(bytes))
                                                       : 0);
    }
    report_.count += packets.size();
  }

  Engine& engine_;
  std::string uri_;
  std::unique_ptr<Inlet> inlet_;
  std::vector<std::byte> whole_;
  PeerReport report_;
  Clock::time_point first_;
  std::uint64_t next_sample_ = 0;
};

class ExportedMemory {
 public:
  ExportedMemory(Engine& engine, const std::string& uri, const PeerSpec& spec, Peer& peer)
      : spec_(spec),
        server_(engine, open_device("cpu"), uri),
        region_(Region::allocate(spec.memory_bytes(), server_.device(), MemoryKind::host)),
        export_(server_.export_region(region_, {.read = true, .write = true, .atomic = true})) {
    const Pattern pattern{spec.packet_bytes};
    for (std::size_t slot = 0; slot < spec.slots; ++slot) pattern.write_payload(slot, at(slot));
    peer.port = net::resolve(net::Uri{server_.address()}).port();
    peer.memory = export_.descriptor();
  }

  static bool advance() noexcept { return false; }

  PeerReport conclude(std::uint64_t /*sent*/) {
    PeerReport report;
    std::memcpy(&report.count, region_.buffer().data(), sizeof report.count);
    for (std::size_t slot = 0; slot < std::min(spec_.slots, PeerReport::max_digests); ++slot) {
      report.digests.push_back(digest({at(slot), spec_.packet_bytes}));
    }
    return report;
  }

 private:
  std::byte* at(std::size_t slot) const noexcept {
    return region_.buffer().data() + spec_.slot_offset(slot);
  }

  PeerSpec spec_;
  rdma::Server server_;
  Region region_;
  rdma::Export export_;
};

template <typename Work>
class PeerThread final : public Peer {
 public:
  PeerThread(const std::string& uri, const PeerSpec& spec, const detail::Cores& cores)
      : work_(engine_, uri, spec, *this),
        thread_(detail::start_quiet_thread([this, cores] { run(cores); })) {}
  PeerThread(const PeerThread&) = delete;
  PeerThread& operator=(const PeerThread&) = delete;
  ~PeerThread() override { join(0); }

  void check() const override {
    if (failed_) throw Error("the far end failed: " + failure_);
  }

  PeerReport finish(std::uint64_t sent) override {
    join(sent);
    check();
    return report_;
  }

 private:
  void run(const detail::Cores& cores) noexcept {
    try {
      detail::pin_thread(::pthread_self(), cores);
      while (!stopping_) {
        const bool polled = engine_.poll() != 0;
        if (!work_.advance() && !polled) engine_.wait();
      }
      report_ = work_.conclude(sent_);
    } catch (const std::exception& error) {
      failure_ = error.what();
      failed_ = true;
    }
  }

  void join(std::uint64_t sent) noexcept {
    if (!thread_.joinable()) return;
    sent_ = sent;
    stopping_ = true;
    engine_.wake();
    thread_.join();
  }

  Engine engine_;
  Work work_;
  std::uint64_t sent_ = 0;
  PeerReport report_;
  std::string failure_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Peer> start_peer(const std::string& uri, const PeerSpec& spec,
                                 const detail::Cores& cores) {
  if (spec.kind == PeerKind::sender) return std::make_unique<PeerThread<Flood>>(uri, spec, cores);
  if (spec.kind == PeerKind::receiver) return std::make_unique<PeerThread<Tally>>(uri, spec, cores);
  return std::make_unique<PeerThread<ExportedMemory>>(uri, spec, cores);
}

}  // namespace headrace::bench::remote
