#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "headrace/core/chain.hpp"

namespace headrace::detail {

/// The host and its devices share one address space, so addresses alone tell.
inline bool overlap(const Buffer& one, const Buffer& other) noexcept {
  const auto address = [](const Buffer& of) { return reinterpret_cast<std::uintptr_t>(of.data()); };
  return std::max(address(one), address(other)) <
         std::min(address(one) + one.size_bytes(), address(other) + other.size_bytes());
}

inline bool overlap(const Chain& one, const Chain& other) noexcept {
  for (const Buffer& segment : one.segments()) {
    const auto collides = [&](const Buffer& with) { return overlap(segment, with); };
    if (std::ranges::any_of(other.segments(), collides)) return true;
  }
  return false;
}

/// Walks a chain, which must outlive it, from front to back.
class ChainCursor {
 public:
  explicit ChainCursor(const Chain& chain) noexcept : rest_(chain.segments()) {}

  /// The bytes that lie together from here. Empty only at the end.
  std::span<std::byte> peek() noexcept {
    while (!rest_.empty() && offset_ == rest_.front().size_bytes()) {
      rest_ = rest_.subspan(1);
      offset_ = 0;
    }
    if (rest_.empty()) return {};
    return {rest_.front().data() + offset_, rest_.front().size_bytes() - offset_};
  }

  /// The segment that `peek()` has just given part of.
  const Buffer& segment() const noexcept { return rest_.front(); }

  /// At most the size of `peek()`.
  void skip(std::size_t bytes) noexcept { offset_ += bytes; }

 private:
  std::span<const Buffer> rest_;
  std::size_t offset_ = 0;
};

/// Calls `visit(from, to, bytes)` on each piece that lies together in both chains, up to `bytes` or
/// the end of either. Stops, and returns false, if `visit` does.
template <typename Visit>
bool for_each_piece(ChainCursor& from, ChainCursor& to, std::size_t bytes, Visit visit) {
  while (true) {
    const std::size_t piece = std::min({bytes, from.peek().size(), to.peek().size()});
    if (piece == 0) return true;
    if (!visit(from.peek().data(), to.peek().data(), piece)) return false;
    from.skip(piece);
    to.skip(piece);
    bytes -= piece;
  }
}

}  // namespace headrace::detail
