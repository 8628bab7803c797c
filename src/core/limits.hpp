#pragma once

#include <cstddef>
#include <limits>

#include "core/arithmetic.hpp"
#include "headrace/core/chain.hpp"
#include "headrace/core/task.hpp"

namespace headrace::detail {

/// The libraries lie above this layer, so the conformance suite holds this to their own constants.
constexpr Limits limits_of(Capability capability) noexcept {
  constexpr std::size_t unbounded = std::numeric_limits<std::size_t>::max();
  constexpr std::size_t depth = TaskQueue::max_depth;
  switch (capability) {
    case Capability::dma:
    case Capability::sha:
      return {unbounded, Chain::max_segments, depth};
    case Capability::aes_gcm:
      return {64 * gib - 32, Chain::max_segments, depth};
    case Capability::erasure:
      return {gib, 1, depth};
    case Capability::comch:
      return {128 * kib, Chain::max_segments, depth};
    default:
      return {unbounded, 1, depth};
  }
}

}  // namespace headrace::detail
