#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "headrace/net/tx_queue.hpp"
#include "headrace/stream/sender.hpp"

namespace headrace::detail {

/// What a `Sender` sends, and when.
class PacketFeed {
 public:
  static constexpr std::size_t max_burst_packets = 256;

  struct Turn {
    /// `max()` while the input has nothing, and then the engine wakes when it has.
    Clock::time_point time = Clock::time_point::min();
    std::size_t most_packets = max_burst_packets;
  };
  struct Filled {
    std::size_t count = 0;
    bool starved = false;  ///< The input has no more yet.
  };

  virtual ~PacketFeed() = default;

  virtual net::TxOptions tx_options() const noexcept = 0;
  /// Whether writing to `destination` would write to the input.
  virtual bool reads(const std::string& destination) const = 0;

  /// Of the next burst, or once `done()`, of the stream's end. Throws Error.
  virtual Turn next_turn() = 0;
  /// Writes a burst into the first frames, and cuts each to its packet. Throws Error.
  virtual Filled fill(std::span<net::Frame> frames, Clock::time_point now) = 0;
  /// Only packets that are held back still follow, and at once.
  virtual void cut_short() noexcept = 0;
  virtual bool done() const noexcept = 0;
  /// Once the last packet has gone: throws Error if the input ended by failing.
  virtual void finish() const {}

  /// Its faults.
  virtual SenderStats stats() const noexcept = 0;
  virtual double mean_payload_bytes() const noexcept = 0;
  virtual std::vector<std::string> warnings() const = 0;
};

// These throw SetupError.
std::unique_ptr<PacketFeed> open_layout_feed(Engine& engine, const Layout& layout,
                                             const SenderOptions& options);
std::unique_ptr<PacketFeed> open_replay_feed(Engine& engine, const std::string& path,
                                             const ReplayOptions& options);

}  // namespace headrace::detail
