#include "net/fault_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <string_view>
#include <utility>

#include "core/arithmetic.hpp"
#include "headrace/core/error.hpp"

namespace headrace::net {
namespace {

void check_fraction(std::string_view verb, double fraction) {
  if (fraction >= 0 && fraction <= 1) return;
  throw SetupError(fmt::format(
      "cannot {} a fraction of {} of the packets; give one from 0 to 1, such as 0.01 for 1%", verb,
      fraction));
}

}  // namespace

FaultPlan::FaultPlan(const Faults& faults, std::optional<std::uint64_t> count)
    : faults_(faults), count_(count.value_or(std::numeric_limits<std::uint64_t>::max())) {
  check_fraction("drop", faults.drop);
  check_fraction("duplicate", faults.duplicate);
  check_fraction("reorder", faults.reorder);
  if (faults.reorder_distance < 1 || faults.reorder_distance > max_reorder_distance) {
    throw SetupError(fmt::format("the reorder distance cannot be {}; give 1 to {} packets",
                                 faults.reorder_distance, max_reorder_distance));
  }
  if (count_ == 0) throw SetupError("a stream cannot have 0 packets; give a count of at least 1");
  // Mixed, so that neighbouring seeds give unrelated faults.
  faults_.seed = detail::splitmix64(faults.seed, 0);
  due_.resize(std::bit_ceil(reach() + 1));
  link_.resize(due_.size());
}

std::uint64_t FaultPlan::random(std::uint64_t index, Draw draw) const noexcept {
  return detail::splitmix64(faults_.seed, 4 * index + static_cast<std::uint64_t>(draw));
}

bool FaultPlan::happens(double fraction, std::uint64_t index, Draw draw) const noexcept {
  return fraction > 0 && static_cast<double>(random(index, draw) >> 11) * 0x1p-53 < fraction;
}

void FaultPlan::advance() noexcept {
  freed_ = std::exchange(due_[slot(position_++)], 0);
  if (all_drawn()) return;
  const std::uint64_t index = drawn_++;
  const bool inner = index != 0 && !all_drawn();
  latest_dropped_ = inner && happens(faults_.drop, index, Draw::drop);
  if (latest_dropped_) {
    ++counts_.dropped;
  } else if (index != 0 && happens(faults_.reorder, index, Draw::reorder)) {
    const std::uint64_t due = index + 1 + random(index, Draw::distance) % reach();
    link_[slot(index)] = std::exchange(due_[slot(due)], index);
    ++held_;
  } else {
    current_ = index;
  }
}

std::uint64_t FaultPlan::take() noexcept {
  if (current_ == none) {
    current_ = std::exchange(freed_, link_[slot(freed_)]);
    --held_;
  }
  const std::uint64_t index = current_;
  ++counts_.emitted;
  if (current_is_copy_) {
    ++counts_.duplicated;
  } else if (index < highest_) {
    ++counts_.reordered;
  }
  highest_ = std::max(highest_, index);
  current_is_copy_ = !current_is_copy_ && happens(faults_.duplicate, index, Draw::duplicate);
  if (!current_is_copy_) current_ = none;
  return index;
}

void FaultPlan::end_at(std::uint64_t count) noexcept {
  count_ = std::min(count_, std::max(count, drawn_ + (latest_dropped_ ? 1 : 0)));
}

}  // namespace headrace::net
