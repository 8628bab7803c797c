#include "bench/plugin/pump.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/quiet_thread.hpp"
#include "core/text.hpp"

namespace headrace::bench::plugin {
namespace {

// The sender waits for the receiver, so the buffer can be small and a nap would only stall both.
constexpr std::string_view loopback = "udp://127.0.0.1:0?buffer=1M&coalesce=off";

net::RxOptions rx_options(const Settings& settings) {
  return {.packet_bytes = settings.job_bytes, .frame_bytes = settings.job_bytes};
}

}  // namespace

Pump::Pump(const Launch& launch, const Settings& settings) {
  if (!launch.rx_rings().empty()) open_rx(launch.rx_rings(), settings);
  open_tx(launch.tx_rings(), settings);
}

Pump::~Pump() { join(); }

void Pump::open_rx(std::span<const Ring> rings, const Settings& settings) {
  const Device cpu = open_device("cpu");
  if (settings.source.empty()) {
    for (const Ring& ring : rings) {
      auto queue = net::open_rx_queue(engine_, cpu, loopback, rx_options(settings));
      auto far = net::open_tx_queue(engine_, queue->report().source, {settings.job_bytes});
      rx_.emplace_back(ring, settings.job_bytes, std::move(queue), std::move(far));
    }
    return;
  }
  const std::vector<Engine*> engines(rings.size(), &engine_);
  auto queues = net::open_rx_queues(engines, cpu, settings.source, rx_options(settings));
  if (!queues.front()->live()) {
    throw SetupError(fmt::format(
        "plugin.source cannot be {}, which is not live; replay it to a URI with `headrace send`",
        detail::quote(settings.source)));
  }
  source_ = queues.front()->report().source;
  for (std::size_t index = 0; index < rings.size(); ++index) {
    rx_.emplace_back(rings[index], settings.job_bytes, std::move(queues[index]), nullptr);
  }
}

void Pump::open_tx(std::span<const Ring> rings, const Settings& settings) {
  if (!settings.destination.empty() && settings.destination.find("://") == std::string::npos) {
    throw SetupError(
        fmt::format("plugin.destination cannot be {}; give a URI, such as "
                    "udp://HOST:PORT",
                    detail::quote(settings.destination)));
  }
  for (const Ring& ring : rings) {
    auto far = settings.destination.empty()
                   ? net::open_rx_queue(engine_, open_device("cpu"), loopback, rx_options(settings))
                   : nullptr;
    auto queue = net::open_tx_queue(engine_, far ? far->report().source : settings.destination,
                                    {settings.job_bytes});
    tx_.emplace_back(ring, settings.job_bytes, std::move(queue), std::move(far));
  }
}

void Pump::start(const detail::Cores& cores) {
  thread_ = detail::start_quiet_thread([this, cores] {
    try {
      if (!cores.empty()) detail::pin_thread(::pthread_self(), cores);
      while (!ending_) advance();
    } catch (...) {
      failure_ = std::current_exception();
      failed_ = true;
    }
  });
}

void Pump::advance() {
  const bool draining = draining_;
  std::size_t moved = engine_.poll();
  for (RxLane& lane : rx_) moved += lane.advance(draining);
  for (TxLane& lane : tx_) moved += lane.advance();
  if (draining && std::ranges::all_of(rx_, &RxLane::drained)) drained_ = true;
  // A ring can wake nobody, so there is no sleeping. The workload may need this core.
  if (moved == 0) std::this_thread::yield();
}

void Pump::check() const {
  if (failed_) std::rethrow_exception(failure_);
}

void Pump::join() noexcept {
  ending_ = true;
  if (thread_.joinable()) thread_.join();
}

Traffic Pump::finish(Clock::duration timeout) {
  join();
  check();
  drain();
  const Clock::time_point deadline = Clock::now() + timeout;
  do {
    const bool late = Clock::now() > deadline;
    advance();
    if (late && !std::ranges::all_of(tx_, &TxLane::drained)) {
      throw Error(
          "the last packets of the run were not taken in time; check the receiver, or "
          "raise plugin.timeout_ms");
    }
  } while (!std::ranges::all_of(tx_, &TxLane::drained));
  return count();
}

Traffic Pump::count() const {
  Traffic traffic{.knows_checksum = source_.empty()};
  const auto warn = [&](const std::vector<std::string>& warnings) {
    traffic.warnings.insert(traffic.warnings.end(), warnings.begin(), warnings.end());
  };
  for (const RxLane& lane : rx_) {
    traffic.expected += lane.taken();
    traffic.far_sent += lane.far_sent();
    traffic.unread += lane.unread();
    traffic.drops += lane.queue().drops();
    traffic.oversize += lane.oversize();
    if (!source_.empty()) warn(lane.queue().report().warnings);
  }
  for (const TxLane& lane : tx_) {
    traffic.expected += lane.delivered();
    if (lane.far() != nullptr) {
      traffic.far_received += lane.delivered().packets;
    } else {
      traffic.knows_checksum = false;
      warn(lane.queue().report().warnings);
    }
  }
  if (traffic.oversize != 0) {
    traffic.warnings.emplace_back(
        "packets longer than a ring's slots were left out; raise --uniform-job-size");
  }
  return traffic;
}

}  // namespace headrace::bench::plugin
