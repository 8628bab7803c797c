#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <string>
#include <thread>
#include <vector>

#include "bench/plugin/lanes.hpp"
#include "bench/plugin/launch.hpp"
#include "headrace/core/engine.hpp"

namespace headrace::bench::plugin {

/// What passed a workload's rings in a whole run.
struct Traffic {
  Tally expected;              ///< What the workload should have counted.
  bool knows_checksum = true;  ///< Only far ends do.
  std::uint64_t far_sent = 0;
  std::uint64_t far_received = 0;
  std::uint64_t unread = 0;  ///< Offered to the workload, and not taken by the end.
  std::uint64_t drops = 0;
  std::uint64_t oversize = 0;
  std::vector<std::string> warnings;
};

/// The thread between a launch's rings and their transports.
class Pump {
 public:
  /// Opens the queues. Throws SetupError.
  Pump(const Launch& launch, const Settings& settings);
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  ~Pump();

  /// On any core if there are none. Throws SetupError.
  void start(const detail::Cores& cores);

  /// Throws what ended the thread, if something did.
  void check() const;

  /// Offers the workload no more packets.
  void drain() noexcept { draining_ = true; }
  /// After `drain()`: whether it has taken them all.
  bool drained() const noexcept { return drained_; }

  /// Once the workload has ended: sends what it left in the rings. Throws Error.
  Traffic finish(Clock::duration timeout);

  /// Where it listens, unless that is loopback.
  const std::string& source() const noexcept { return source_; }

 private:
  void open_rx(std::span<const Ring> rings, const Settings& settings);
  void open_tx(std::span<const Ring> rings, const Settings& settings);
  void advance();
  void join() noexcept;
  Traffic count() const;

  Engine engine_;
  std::vector<RxLane> rx_;
  std::vector<TxLane> tx_;
  std::string source_;
  std::atomic<bool> draining_ = false;
  std::atomic<bool> drained_ = false;
  std::atomic<bool> ending_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;  // Written before `failed_`.
  std::thread thread_;
};

}  // namespace headrace::bench::plugin
