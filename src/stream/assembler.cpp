#include "stream/assembler.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace headrace::detail {

Assembler::Assembler(Pipeline& pipeline, const Device& device, Buffer pool, const Layout& layout,
                     std::size_t open_windows)
    : pipeline_(pipeline),
      pool_(pool),
      payload_offset_(layout.payload.offset),
      payload_bytes_(layout.payload.bytes),
      window_slots_(static_cast<std::int64_t>(pipeline.store().shape().slots)),
      open_(open_windows),
      filled_(pipeline.store().total_slots()),
      selected_start_(-window_slots_) {
  if (layout.counter) {
    shelves_region_ =
        Region::allocate(Suspects::capacity * payload_bytes_, device, MemoryKind::host);
    shelves_ = shelves_region_->buffer();
  }
}

std::size_t Assembler::apply(std::span<const Step> steps,
                             std::span<const net::Packet> packets) noexcept {
  std::size_t done = 0;
  while (done < steps.size() && apply(steps[done], packets)) ++done;
  return done;
}

inline bool Assembler::apply(const Step& step, std::span<const net::Packet> packets) noexcept {
  switch (step.kind) {
    [[likely]] case Step::Kind::place:
      return place(pool_, packets[step.packet].head.data() + payload_offset_, step.position);
    case Step::Kind::hold:
      return hold(packets[step.packet], step.shelf);
    case Step::Kind::place_held:
      return place(shelves_, shelves_.data() + step.shelf * payload_bytes_, step.position);
    case Step::Kind::close:
      return close(step.position, step.end);
    case Step::Kind::begin:
      origin_ = static_cast<std::uint64_t>(step.position);
      restarts_ = static_cast<std::uint64_t>(step.end);
      delivered_end_ = 0;
      break;
  }
  return true;
}

inline bool Assembler::place(const Buffer& source, const std::byte* payload,
                             std::int64_t position) noexcept {
  if (!select_window(position)) return false;
  const auto slot = static_cast<std::uint32_t>(selected_slot_ + (position - selected_start_));
  if (!pipeline_.place(source, payload, slot)) return false;
  filled_[slot] = 1;
  return true;
}

bool Assembler::hold(const net::Packet& packet, std::size_t shelf) noexcept {
  if (pipeline_.reads(shelves_)) return false;
  std::memcpy(shelves_.data() + shelf * payload_bytes_, packet.head.data() + payload_offset_,
              payload_bytes_);
  return true;
}

bool Assembler::close(std::int64_t begin, std::int64_t end) noexcept {
  for (begin = std::max(begin, delivered_end_); begin < end; begin = delivered_end_) {
    if (!select_window(begin)) return false;
    const auto filled = std::span{filled_}.subspan(selected_slot_, window_slots_);
    for (; slots_zeroed_ < window_slots_; ++slots_zeroed_) {
      const auto slot = static_cast<std::uint32_t>(selected_slot_ + slots_zeroed_);
      if (filled[slots_zeroed_] == 0 && !pipeline_.zero(slot)) return false;
    }
    std::ranges::fill(filled, 0);
    slots_zeroed_ = 0;

    const bool continued = delivered_end_ > selected_start_;
    delivered_end_ = std::min(end, selected_start_ + window_slots_);
    pipeline_.deliver(std::move(selected_lease()),
                      {.first_index = origin_ + selected_start_,
                       .restarts = restarts_,
                       .begin_slot = static_cast<std::size_t>(begin - selected_start_),
                       .end_slot = static_cast<std::size_t>(delivered_end_ - selected_start_),
                       .continued = continued});
    selected_start_ = -window_slots_;
  }
  return true;
}

inline bool Assembler::select_window(std::int64_t position) noexcept {
  if (position >= selected_start_ && position < selected_start_ + window_slots_) [[likely]] {
    return true;
  }
  selected_start_ = position - position % window_slots_;
  Lease& lease = selected_lease();
  if (!lease) lease = pipeline_.store().acquire();
  if (!lease) {
    selected_start_ = -window_slots_;
    return false;
  }
  selected_slot_ = pipeline_.store().first_slot(lease);
  return true;
}

Lease& Assembler::selected_lease() noexcept {
  return open_[static_cast<std::size_t>(selected_start_ / window_slots_) % open_.size()];
}

}  // namespace headrace::detail
