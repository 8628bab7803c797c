#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace headrace::dpdk {

/// Hands out the numbers of free buffers in rising order, round and round, in whatever order they
/// came back. A stack or a queue would shuffle them more with every frame that is not kept.
class RisingOrder {
 public:
  /// None is free at first.
  explicit RisingOrder(std::size_t buffers) : free_(buffers / 64 + 1) {}

  std::size_t available() const noexcept { return available_; }

  void give(std::size_t index) noexcept {
    free_[index / 64] |= std::uint64_t{1} << index % 64;
    ++available_;
  }

  /// Calls `use(index)` for each of `count`, which must be available.
  template <typename Use>
  void take(std::size_t count, Use use) noexcept {
    rewind();
    available_ -= count;
    std::size_t next = next_;
    while (count != 0) {
      const std::size_t word = next / 64;
      const std::uint64_t ahead = free_[word] & ~std::uint64_t{0} << next % 64;
      std::uint64_t left = ahead;
      for (; left != 0 && count != 0; left &= left - 1, --count) {
        next = 64 * word + std::countr_zero(left);
        use(next++);
      }
      free_[word] ^= ahead ^ left;
      if (count != 0) next = word + 1 == free_.size() ? 0 : 64 * (word + 1);
    }
    next_ = next;
  }

 private:
  // If the latest have all come back, they go out again while they are still in the cache.
  void rewind() noexcept {
    while (next_ != 0) {
      const std::size_t last = next_ - 1;
      const std::size_t run = std::countl_one(free_[last / 64] << (63 - last % 64));
      next_ -= run;
      if (run != last % 64 + 1) break;
    }
  }

  std::vector<std::uint64_t> free_;
  std::size_t available_ = 0;
  std::size_t next_ = 0;
};

}  // namespace headrace::dpdk
