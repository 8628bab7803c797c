#include "bench/plugin/lanes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "bench/plugin/fault.hpp"
#include "core/arithmetic.hpp"

namespace headrace::bench::plugin {
namespace {

using Tokens = std::array<net::PacketToken, lane_burst>;
using Frames = std::array<net::Frame, lane_burst>;

/// The kernel charges a socket for up to twice a packet's size and a header of its own, and gives
/// back what has been read up to a quarter of the buffer late.
std::uint64_t loopback_window(const net::RxQueue* receiver, std::size_t packet_bytes) {
  if (receiver == nullptr) return 0;
  const std::size_t fit = receiver->max_backlog_bytes() / 2 / (2 * packet_bytes + 1024);
  return std::clamp<std::size_t>(fit, 1, lane_burst);
}

/// Word N of the far end's packet is this plus N, so a stale or misplaced slot changes the sum.
std::uint64_t first_word(std::uint64_t position) { return detail::splitmix64(1, position); }

void write_pattern(net::Frame frame, std::uint64_t position) {
  std::uint64_t word = first_word(position);
  std::size_t offset = 0;
  for (; offset + 8 <= frame.size(); offset += 8, ++word) std::memcpy(&frame[offset], &word, 8);
  std::memcpy(frame.data() + offset, &word, frame.size() - offset);
}

std::uint64_t pattern_checksum(std::uint64_t position, std::uint64_t bytes) {
  const std::uint64_t first = first_word(position);
  const std::uint64_t words = bytes / 8;
  const std::uint64_t last_mask = (std::uint64_t{1} << (bytes % 8 * 8)) - 1;
  return words * first + words * (words - 1) / 2 + ((first + words) & last_mask);
}

std::uint64_t checksum(net::Segment bytes) {
  std::uint64_t sum = 0;
  std::size_t offset = 0;
  for (std::uint64_t word = 0; offset + 8 <= bytes.size(); offset += 8, sum += word) {
    std::memcpy(&word, &bytes[offset], 8);
  }
  std::uint64_t last = 0;
  std::memcpy(&last, bytes.data() + offset, bytes.size() - offset);
  return sum + last;
}

std::span<net::Packet> receive(net::RxQueue& queue, std::span<net::Packet> room) {
  if (room.empty()) return {};
  const auto [status, count] = queue.receive(room);
  if (status == Status::ok || status == Status::again) return room.first(count);
  const net::RxReport report = queue.report();
  if (!report.failure.empty()) throw Error(report.failure);
  throw Error(fmt::format("{} ended ({}) before the run did; let its sender run for longer",
                          report.source, to_string(status)));
}

void release(net::RxQueue& queue, std::span<const net::Packet> packets) {
  Tokens tokens;
  std::ranges::transform(packets, tokens.begin(), &net::Packet::token);
  if (!packets.empty()) queue.release(std::span{tokens}.first(packets.size()));
}

std::span<net::Frame> acquire(net::TxQueue& queue, Frames& frames, std::uint64_t wanted) {
  if (wanted == 0) return {};
  const auto [status, count] =
      queue.acquire(std::span{frames}.first(std::min<std::size_t>(wanted, frames.size())));
  if (status != Status::ok && status != Status::again) throw Error(queue.report().failure);
  return std::span{frames}.first(count);
}

[[noreturn]] void refuse_ring(std::string detail) {
  throw Fault(Layer::call, "bad_ring", std::move(detail));
}

}  // namespace

RxLane::RxLane(const Ring& ring, std::size_t packet_bytes, std::unique_ptr<net::RxQueue> queue,
               std::unique_ptr<net::TxQueue> far)
    : ring_(ring),
      packet_bytes_(packet_bytes),
      queue_(std::move(queue)),
      far_(std::move(far)),
      window_(loopback_window(far_ ? queue_.get() : nullptr, packet_bytes)) {}

std::size_t RxLane::advance(bool draining) {
  take_back_slots();
  const std::size_t sent = far_ && !draining ? send_from_far_end() : 0;
  return sent + (far_ || !draining ? fill_ring() : 0);
}

std::uint64_t RxLane::unread() const noexcept {
  return (far_ ? far_made_ : produced_) - taken_.packets;
}

void RxLane::take_back_slots() {
  const std::uint64_t consumed = headrace_load_acquire(ring_.shared.consumed);
  if (consumed < taken_.packets || consumed > produced_) {
    refuse_ring(
        fmt::format("it released a ring up to position {}, when it held {} to {}; release "
                    "only what headrace_ring_readable() offers",
                    consumed, taken_.packets, produced_));
  }
  while (taken_.packets < consumed) {
    // The far end's packets are known without reading them, as they were before the copies.
    taken_ += far_ ? Tally{1, packet_bytes_, pattern_checksum(taken_.packets, packet_bytes_)}
                   : Tally{1, ring_.bytes(taken_.packets)};
  }
}

std::size_t RxLane::send_from_far_end() {
  // Only whole windows, since a system call for each freed slot would be slow.
  if (far_made_ != produced_) return 0;
  Frames room;
  const std::span frames = acquire(*far_, room, window_);
  for (const net::Frame frame : frames) write_pattern(frame, far_made_++);
  if (!frames.empty()) far_->send(frames);
  return frames.size();
}

std::size_t RxLane::fill_ring() {
  const std::size_t free = ring_.shared.packet_count - (produced_ - taken_.packets);
  const std::span packets = receive(*queue_, std::span{packets_}.first(std::min(free, lane_burst)));
  for (const net::Packet& packet : packets) {
    std::size_t bytes = packet.head.size();
    for (const net::Segment segment : packet.rest) bytes += segment.size();
    if (bytes > packet_bytes_) {
      ++oversize_;
      continue;
    }
    auto end = std::ranges::copy(packet.head, ring_.slot(produced_).begin()).out;
    for (const net::Segment segment : packet.rest) end = std::ranges::copy(segment, end).out;
    ring_.bytes(produced_++) = static_cast<std::uint32_t>(bytes);
  }
  if (!packets.empty()) headrace_ring_publish(&ring_.shared, produced_);
  release(*queue_, packets);
  return packets.size();
}

TxLane::TxLane(const Ring& ring, std::size_t packet_bytes, std::unique_ptr<net::TxQueue> queue,
               std::unique_ptr<net::RxQueue> far)
    : ring_(ring),
      packet_bytes_(packet_bytes),
      queue_(std::move(queue)),
      far_(std::move(far)),
      window_(loopback_window(far_.get(), packet_bytes)) {}

std::size_t TxLane::advance() {
  const std::size_t sent = empty_ring();
  return sent + (far_ ? receive_at_far_end() : 0);
}

bool TxLane::drained() noexcept {
  return headrace_load_acquire(ring_.shared.produced) == consumed_.packets &&
         queue_->flush() == Status::ok && delivered().packets >= consumed_.packets;
}

std::size_t TxLane::empty_ring() {
  std::uint64_t wanted = headrace_load_acquire(ring_.shared.produced) - consumed_.packets;
  if (wanted > ring_.shared.packet_count) {
    refuse_ring(
        "it published more than a ring holds, or went back; publish only what "
        "headrace_ring_writable() offers");
  }
  if (far_) wanted = far_received_.packets >= consumed_.packets ? std::min(wanted, window_) : 0;
  Frames room;
  const std::span frames = acquire(*queue_, room, wanted);
  if (frames.empty()) return 0;
  for (net::Frame& frame : frames) {
    const std::uint32_t bytes = ring_.bytes(consumed_.packets);
    if (bytes == 0 || bytes > packet_bytes_) {
      refuse_ring(fmt::format("it published a packet of {} bytes; set `bytes` to 1 to {}", bytes,
                              packet_bytes_));
    }
    frame = frame.first(bytes);
    std::ranges::copy(ring_.slot(consumed_.packets).first(bytes), frame.begin());
    consumed_ += {1, bytes};
  }
  headrace_ring_release(&ring_.shared, consumed_.packets);
  queue_->send(frames);
  return frames.size();
}

std::size_t TxLane::receive_at_far_end() {
  if (far_received_.packets >= consumed_.packets) return 0;
  const std::span packets = receive(*far_, packets_);
  for (const net::Packet& packet : packets) {
    far_received_ += {1, packet.head.size(), checksum(packet.head)};
  }
  release(*far_, packets);
  return packets.size();
}

}  // namespace headrace::bench::plugin
