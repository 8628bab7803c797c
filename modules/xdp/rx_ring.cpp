#include "rx_ring.hpp"

#include <sys/socket.h>

namespace headrace::xdp {
namespace {

using net::raw::Verdict;

// Each header is a cache miss, and this many overlap.
constexpr std::int32_t prefetch_distance = 8;

}  // namespace

RxRing::RxRing(std::unique_ptr<Socket> socket, std::uint32_t number)
    : socket_(std::move(socket)),
      memory_(socket_->config().memory.data()),
      lead_bytes_(socket_->config().overlapped ? frame_headroom_bytes : 0),
      mask_(socket_->config().ring_entries - 1),
      first_token_(number * socket_->config().ring_entries),
      frames_(socket_->config().ring_entries),
      segments_(socket_->config().multi_buffer ? 2 * frames_.size() : 0) {}

std::size_t RxRing::read(std::span<net::Packet> packets, net::raw::Parser& parser) noexcept {
  xsk_ring_cons& rx = socket_->rx;
  // Not libxdp's peek, whose count may be stale, and so end inside a packet or short of a batch.
  const std::uint32_t end = __atomic_load_n(rx.producer, __ATOMIC_ACQUIRE);
  const std::uint32_t start = next_;
  std::size_t count = 0;
  bool refused_any = false;
  for (std::uint32_t fetched = next_; count < packets.size() && next_ != end;) {
    for (; fetched != end && static_cast<std::int32_t>(fetched - next_) < prefetch_distance;
         ++fetched) {
      __builtin_prefetch(
          memory_ + ::xsk_umem__add_offset_to_addr(::xsk_ring_cons__rx_desc(&rx, fetched)->addr));
    }
    const std::uint32_t position = next_ & mask_;
    const xdp_desc& descriptor = *::xsk_ring_cons__rx_desc(&rx, next_);
    net::Packet& packet = packets[count];
    Verdict verdict = Verdict::other;
    if ((descriptor.options & continued) == 0) {
      longest_bytes_ = std::max<std::size_t>(longest_bytes_, descriptor.len);
      verdict = parser.parse(take_frame(descriptor), descriptor.len, packet);
    } else if (const std::uint32_t frames = count_frames(end - next_); frames != 0) {
      verdict = take_joined(frames, parser, packet);
    } else {
      break;
    }
    if (verdict != Verdict::taken) {
      refused_any = true;
      continue;
    }
    packet.token = first_token_ | position;
    packet.arrival = {};
    frames_[position].held = true;
    ++count;
  }
  if (next_ != start) ::xsk_ring_cons__release(&rx, next_ - start);
  if (refused_any || count == 0) refill();
  return count;
}

net::Segment RxRing::take_frame(const xdp_desc& descriptor) noexcept {
  const auto data = static_cast<std::uint32_t>(::xsk_umem__add_offset_to_addr(descriptor.addr));
  frames_[next_++ & mask_].address = data - lead_bytes_;
  return {memory_ + data, descriptor.len};
}

std::uint32_t RxRing::count_frames(std::uint32_t available) const noexcept {
  for (std::uint32_t count = 0; count < available;) {
    if ((::xsk_ring_cons__rx_desc(&socket_->rx, next_ + count++)->options & continued) == 0) {
      return count;
    }
  }
  return 0;
}

Verdict RxRing::take_joined(std::uint32_t count, net::raw::Parser& parser,
                            net::Packet& packet) noexcept {
  net::Segment* const first = &segments_[next_ & mask_];
  net::Segment* last = first;
  *first = take_frame(*::xsk_ring_cons__rx_desc(&socket_->rx, next_));
  std::size_t frame_bytes = first->size();
  while (--count != 0) {
    const net::Segment part = take_frame(*::xsk_ring_cons__rx_desc(&socket_->rx, next_));
    frame_bytes += part.size();
    if (part.data() == last->data() + last->size()) {
      *last = {last->data(), last->size() + part.size()};
    } else {
      *++last = part;
    }
  }
  longest_bytes_ = std::max(longest_bytes_, frame_bytes);
  return parser.parse(*first, frame_bytes, packet, {first + 1, last + 1});
}

void RxRing::refill() noexcept {
  xsk_ring_prod& fill = socket_->fill;
  std::uint32_t count = 0;
  while (oldest_ + count != next_ && !frames_[(oldest_ + count) & mask_].held) ++count;
  if (std::uint32_t slot = 0; count != 0 && ::xsk_ring_prod__reserve(&fill, count, &slot) != 0) {
    for (const std::uint32_t end = oldest_ + count; oldest_ != end; ++oldest_) {
      *::xsk_ring_prod__fill_addr(&fill, slot++) = frames_[oldest_ & mask_].address;
    }
    ::xsk_ring_prod__submit(&fill, count);
  }
  if (socket_->config().zero_copy && ::xsk_ring_prod__needs_wakeup(&fill) != 0) {
    ::recv(socket_->descriptor(), nullptr, 0, MSG_DONTWAIT);
  }
}

}  // namespace headrace::xdp
