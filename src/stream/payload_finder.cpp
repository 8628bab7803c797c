#include "stream/payload_finder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.hpp"

namespace headrace::detail {

PayloadFinder::PayloadFinder(Pipeline& pipeline, const Device& device,
                             std::span<net::RxQueue* const> queues, const Layout& layout,
                             const HeaderReader& reader, const ReceiverSizes& sizes)
    : pipeline_(pipeline),
      header_bytes_(reader.header_bytes()),
      payload_offset_(layout.payload.offset),
      payload_bytes_(layout.payload.bytes),
      packet_bytes_(layout.packet_bytes()),
      stride_(round_up(packet_bytes_, 64)),
      ring_frames_((sizes.runs + 1) * sizes.batch_packets) {
  for (const net::RxQueue* const queue : queues) {
    const Region* const payloads = queue->payload_pool();
    if (payloads != nullptr && header_bytes_ > payload_offset_) {
      throw SetupError(
          fmt::format("cannot split packets where their payload starts, at byte {}: the layout has "
                      "a field that ends at byte {}; leave out the option split",
                      payload_offset_, header_bytes_));
    }
    const PoolId head = pipeline.add_pool(queue->pool(), queue->lends());
    pools_.push_back({head,
                      payloads != nullptr ? pipeline.add_pool(*payloads, queue->lends()) : head,
                      queue->chains() && (payloads == nullptr || payloads->buffer().on_host())});
  }
  if (std::ranges::any_of(pools_, &Pools::joins)) {
    ring_ = Region::allocate(ring_frames_ * stride_, device, MemoryKind::host);
    ring_pool_ = pipeline.add_pool(*ring_);
  }
}

PayloadFinder::Header PayloadFinder::find_in_segments(const net::Packet& packet,
                                                      Arrival& arrival) noexcept {
  const Pools& pools = pools_[arrival.input];
  if (packet.head.size() >= header_bytes_) {
    const std::size_t size_bytes = size_of(packet);
    if (size_bytes < packet_bytes_) return {packet.head, size_bytes};
    net::Segment segment = packet.head;
    std::size_t offset = payload_offset_;
    std::size_t passed = 0;
    for (; offset >= segment.size(); segment = packet.rest[passed++]) offset -= segment.size();
    if (offset + payload_bytes_ <= segment.size()) {
      arrival.payload = segment.data() + offset;
      arrival.pool = passed == 0 ? pools.head : pools.rest;
      return {packet.head, size_bytes};
    }
  }
  // Without a way to join it, the packet counts as ending with its first segment.
  return pools.joins ? join(packet, arrival) : Header{packet.head, packet.head.size()};
}

PayloadFinder::Header PayloadFinder::join(const net::Packet& packet, Arrival& arrival) noexcept {
  std::byte* const frame = ring_->buffer().data() + joined_++ % ring_frames_ * stride_;
  std::size_t size_bytes = 0;
  const auto append = [&](net::Segment segment) {
    const std::size_t bytes = std::min(segment.size(), packet_bytes_ - size_bytes);
    std::copy_n(segment.data(), bytes, frame + size_bytes);
    size_bytes += bytes;
  };
  append(packet.head);
  std::ranges::for_each(packet.rest, append);
  arrival.payload = frame + payload_offset_;
  arrival.pool = ring_pool_;
  return {{frame, size_bytes}, size_bytes};
}

}  // namespace headrace::detail
