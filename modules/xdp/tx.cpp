#include "tx.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "core/arithmetic.hpp"
#include "socket.hpp"

namespace headrace::xdp {
namespace {

using namespace std::chrono_literals;
namespace raw = net::raw;

constexpr std::size_t memory_bytes = 2 * detail::mib;
constexpr std::size_t max_slots = 1024;
constexpr std::size_t max_batch_bytes = 256 * detail::kib;
/// A payload starts on a cache line, with the headers in the one before.
constexpr std::size_t line_bytes = 64;
// A socket is writable while its ring has room, which says nothing of what has been sent.
constexpr auto retry_time = 50us;

/// A descriptor must not leave its frame, so a slot is a whole part of one, or several whole ones.
std::size_t slot_bytes(std::size_t packet_bytes) noexcept {
  const std::size_t bytes = line_bytes + packet_bytes;
  return bytes <= max_frame_bytes ? std::bit_ceil(bytes) : detail::round_up(bytes, max_frame_bytes);
}

/// At the slot's end. The kernel allocates a whole page for each descriptor but the first, so that
/// is the one to leave short.
std::size_t payload_offset(std::size_t packet_bytes) noexcept {
  return detail::round_down(slot_bytes(packet_bytes) - packet_bytes, line_bytes);
}

// It always copies. A zero-copy socket would take over the receive queue of the same number too.
std::unique_ptr<Socket> open_socket(const Interface& interface, std::uint32_t queue,
                                    const Region& memory, std::size_t packet_bytes) {
  const std::size_t frames = detail::divide_up(slot_bytes(packet_bytes), max_frame_bytes);
  auto socket = Socket::open(interface, {.queue = queue,
                                         .memory = {memory.buffer().data(), memory_bytes},
                                         .multi_buffer = frames > 1,
                                         .ring_entries = max_slots});
  if (socket) return socket;
  const int error = errno;
  throw SetupError(fmt::format(
      "cannot bind to queue {} of {} ({}): {}, or use udp://", queue, interface.name,
      detail::error_text(error),
      frames > 1 && error == EINVAL
          ? fmt::format("before Linux 6.6 a packet has at most {} bytes; make them smaller",
                        max_frame_bytes - line_bytes)
          : "see `dmesg` for what the driver says"));
}

/// Lends slots of the UMEM in turn. The kernel completes their descriptors in the same order.
class Tx final : public net::TxQueue {
 public:
  Tx(Engine& engine, const Interface& interface, std::uint32_t queue,
     const raw::HeaderTemplate& headers, std::size_t packet_bytes)
      : TxQueue(engine),
        name_(interface.name),
        headers_(headers),
        packet_bytes_(packet_bytes),
        slot_bytes_(slot_bytes(packet_bytes)),
        memory_(Region::allocate(memory_bytes, open_device("cpu"), MemoryKind::host)),
        socket_(open_socket(interface, queue, memory_, packet_bytes)),
        slot_ends_(std::min(memory_bytes / slot_bytes_, max_slots)) {}

  net::Acquired acquire(std::span<net::Frame> frames) noexcept override {
    if (const Status status = push(); status != Status::ok && status != Status::again) {
      return {status};
    }
    // Starting over keeps a sender within the cache while the interface keeps up.
    if (used_slots_ == 0) oldest_slot_ = 0;
    const std::size_t count =
        std::min({frames.size(), slot_ends_.size() - used_slots_, max_batch_bytes / slot_bytes_});
    std::byte* const first = memory_.buffer().data() + payload_offset(packet_bytes_);
    for (std::size_t index = 0; index < count; ++index) {
      frames[index] = {first + slot(used_slots_ + index) * slot_bytes_, packet_bytes_};
    }
    return {count != 0 ? Status::ok : Status::again, count};
  }

  void send(std::span<const net::Frame> frames) noexcept override {
    if (state() != ContextState::running || error_ != 0) return;
    const std::uint32_t before = submitted_;
    for (const net::Frame frame : frames) {
      describe(frame);
      slot_ends_[slot(used_slots_++)] = submitted_;
    }
    ::xsk_ring_prod__submit(&socket_->tx, submitted_ - before);
    push();
  }

  Status flush() noexcept override { return push(); }
  std::uint64_t sent() const noexcept override { return finished_ - std::min(refused_, finished_); }

  net::TxReport report() const override {
    net::TxReport report;
    if (refused_ != 0) {
      report.warnings.push_back(fmt::format(
          "{0} dropped some packets, which are not counted as sent; lower the rate, and check "
          "that the link is up and that both ends have one MTU (`ip -s link show {0}`)",
          name_));
    }
    if (error_ != 0) {
      report.failure = fmt::format("cannot send through {0}: {1}; check it with `ip link show {0}`",
                                   name_, detail::error_text(error_));
    }
    return report;
  }

 private:
  /// The one `count` after the oldest that is in use.
  std::size_t slot(std::size_t count) const noexcept {
    const std::size_t index = oldest_slot_ + count;
    return index < slot_ends_.size() ? index : index - slot_ends_.size();
  }

  // The ring has an entry for every frame or slot, so it has room.
  void describe(net::Frame payload) noexcept {
    std::byte* const start = payload.data() - headers_.size_bytes();
    headers_.write(start, payload);
    std::size_t address = start - memory_.buffer().data();
    for (const std::size_t end = address + headers_.size_bytes() + payload.size(); address < end;) {
      const std::size_t next = std::min(end, detail::round_up(address + 1, max_frame_bytes));
      *::xsk_ring_prod__tx_desc(&socket_->tx, submitted_++) = {
          address, static_cast<std::uint32_t>(next - address), next < end ? continued : 0};
      address = next;
    }
  }

  /// `ok` once every packet has gone.
  Status push() noexcept {
    if (state() != ContextState::running) return Status::not_running;
    if (used_slots_ != 0 && error_ == 0) {
      transmit();
      reap();
    }
    if (error_ != 0) return Status::io_failed;
    return used_slots_ == 0 ? Status::ok : Status::again;
  }

  // Each call makes the kernel take a few descriptors, and stops at a packet that is dropped.
  void transmit() noexcept {
    const auto taken = [this] { return __atomic_load_n(socket_->tx.consumer, __ATOMIC_ACQUIRE); };
    for (std::uint32_t before = taken(); before != submitted_;) {
      const int error = ::send(socket_->descriptor(), nullptr, 0, MSG_DONTWAIT) < 0 ? errno : 0;
      if (error == EBUSY) {
        ++refused_;
      } else if (error != 0 && error != EAGAIN && error != ENOBUFS && error != EINTR) {
        error_ = error;
        return;
      }
      if (std::exchange(before, taken()) == before) return;
    }
  }

  void reap() noexcept {
    std::uint32_t first = 0;
    const std::uint32_t count = ::xsk_ring_cons__peek(&socket_->completions, max_slots, &first);
    if (count == 0) return;
    ::xsk_ring_cons__release(&socket_->completions, count);
    const std::uint32_t completed = first + count;
    for (; used_slots_ != 0 && static_cast<std::int32_t>(completed - slot_ends_[oldest_slot_]) >= 0;
         --used_slots_, ++finished_) {
      oldest_slot_ = slot(1);
    }
  }

  std::size_t progress() override {
    const std::uint64_t before = finished_;
    const bool failed_before = error_ != 0;
    push();
    return finished_ - before + (error_ != 0 && !failed_before ? 1 : 0);
  }

  Clock::time_point prepare_to_sleep() noexcept override {
    const bool waits = state() == ContextState::running && used_slots_ != 0 && error_ == 0;
    return waits ? Clock::now() + retry_time : never;
  }

  std::string name_;
  raw::HeaderTemplate headers_;
  std::size_t packet_bytes_;
  std::size_t slot_bytes_;
  Region memory_;
  std::unique_ptr<Socket> socket_;
  std::vector<std::uint32_t> slot_ends_;  // `submitted_` after each slot's packet.
  std::size_t oldest_slot_ = 0;
  std::size_t used_slots_ = 0;
  std::uint32_t submitted_ = 0;  // Descriptors.
  std::uint64_t finished_ = 0;   // Packets, with those that were refused.
  std::uint64_t refused_ = 0;
  int error_ = 0;
};

}  // namespace

std::unique_ptr<net::TxQueue> open_tx(Engine& engine, net::Uri& uri,
                                      const net::TxOptions& options) {
  const raw::Route route = raw::take_route(uri);
  const std::uint64_t queue = uri.take_count("tx_queue").value_or(0);
  uri.refuse_unknown();

  const Interface interface{uri};
  interface.check_fits(options.packet_bytes, !raw::is_ipv4(route.to.address));
  if (queue >= interface.tx_queues) {
    throw SetupError(fmt::format("{} has no queue {}; give tx_queue= a number below {}",
                                 interface.name, queue, interface.tx_queues));
  }
  if (!interface.carrier) {
    throw SetupError(fmt::format(
        "cannot send through {0}: it has no carrier; check the cable and the other end (`ethtool "
        "{0}`)",
        interface.name));
  }
  return std::make_unique<Tx>(engine, interface, static_cast<std::uint32_t>(queue),
                              raw::HeaderTemplate{complete_route(interface, route)},
                              options.packet_bytes);
}

}  // namespace headrace::xdp
