#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "core/chain_walk.hpp"

namespace headrace::detail {

/// Whether two segments share memory, so that writing one would spoil the other.
inline bool segments_collide(const Chain& chain) noexcept {
  const auto segments = chain.segments();
  const std::byte* highest_end = nullptr;
  for (std::size_t index = 0; index < segments.size(); ++index) {
    const Buffer& segment = segments[index];
    if (std::less<>{}(segment.data(), highest_end) && overlap(segment, segments.first(index))) {
      return true;
    }
    highest_end = std::max<const std::byte*>(highest_end, segment.data() + segment.size_bytes(),
                                             std::less<>{});
  }
  return false;
}

/// The part of the first `written_bytes` of a chain that lies in one segment.
inline Buffer first_written(const Chain& chain, std::size_t written_bytes) {
  for (const Buffer& segment : chain.segments()) {
    if (!segment.empty()) return segment.slice(0, std::min(written_bytes, segment.size_bytes()));
  }
  return {};
}

}  // namespace headrace::detail
