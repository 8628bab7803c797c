#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "bench/plugin/ring.hpp"
#include "headrace/net/rx_queue.hpp"
#include "headrace/net/tx_queue.hpp"

// A lane copies packets between one queue and one ring. On loopback it is that queue's far end too,
// and lets no more be on the way than the socket holds, so that none is dropped.
namespace headrace::bench::plugin {

inline constexpr std::size_t lane_burst = 64;

/// From a transport to the workload.
class RxLane {
 public:
  /// `far` sends to `queue`, or is null.
  RxLane(const Ring& ring, std::size_t packet_bytes, std::unique_ptr<net::RxQueue> queue,
         std::unique_ptr<net::TxQueue> far);

  /// Returns how many packets moved. Once `draining`, takes only what the far end has already sent.
  /// Throws Error.
  std::size_t advance(bool draining);

  /// Whether the workload has handed back all that there is for it.
  bool drained() const noexcept { return unread() == 0; }
  /// Those in the ring, and those that the far end has on their way to it.
  std::uint64_t unread() const noexcept;

  /// What the workload has handed back. Without a far end, the checksum is not known.
  Tally taken() const noexcept { return taken_; }

  const net::RxQueue& queue() const noexcept { return *queue_; }
  std::uint64_t far_sent() const noexcept { return far_ ? far_->sent() : 0; }
  std::uint64_t oversize() const noexcept { return oversize_; }

 private:
  std::size_t send_from_far_end();
  std::size_t fill_ring();
  void take_back_slots();

  Ring ring_;
  std::size_t packet_bytes_;
  std::unique_ptr<net::RxQueue> queue_;
  std::unique_ptr<net::TxQueue> far_;
  std::uint64_t window_;
  std::array<net::Packet, lane_burst> packets_{};
  std::uint64_t far_made_ = 0;
  std::uint64_t produced_ = 0;
  Tally taken_;
  std::uint64_t oversize_ = 0;
};

/// From the workload to a transport.
class TxLane {
 public:
  /// `far` receives from `queue`, or is null.
  TxLane(const Ring& ring, std::size_t packet_bytes, std::unique_ptr<net::TxQueue> queue,
         std::unique_ptr<net::RxQueue> far);

  /// Returns how many packets moved. Throws Error.
  std::size_t advance();

  /// Whether all that the workload has published has been sent, and has reached any far end.
  bool drained() noexcept;

  /// What the far end has received. Without one, what left the ring, with no checksum.
  Tally delivered() const noexcept { return far_ ? far_received_ : consumed_; }

  const net::TxQueue& queue() const noexcept { return *queue_; }
  const net::RxQueue* far() const noexcept { return far_.get(); }

 private:
  std::size_t empty_ring();
  std::size_t receive_at_far_end();

  Ring ring_;
  std::size_t packet_bytes_;
  std::unique_ptr<net::TxQueue> queue_;
  std::unique_ptr<net::RxQueue> far_;
  std::uint64_t window_;
  std::array<net::Packet, lane_burst> packets_{};
  Tally consumed_;
  Tally far_received_;
};

}  // namespace headrace::bench::plugin
