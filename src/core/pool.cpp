#include "headrace/core/pool.hpp"

#include <fmt/format.h>

#include <atomic>
#include <limits>
#include <utility>
#include <vector>

namespace headrace {

/// A lock-free stack of free buffers. Only one thread pops, so it has no ABA problem.
class detail::PoolState {
 public:
  static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();

  PoolState(Region region, std::size_t buffer_bytes, std::size_t count)
      : region_(std::move(region)), buffer_bytes_(buffer_bytes), entries_(count) {
    while (count > 0) push(static_cast<std::uint32_t>(--count));
  }

  std::uint32_t pop() noexcept {
    std::uint32_t top = top_.load(std::memory_order_acquire);
    while (top != none &&
           !top_.compare_exchange_weak(top, entries_[top].below, std::memory_order_acquire)) {
    }
    if (top != none) {
      entries_[top].leases.store(1, std::memory_order_relaxed);
      available_.fetch_sub(1, std::memory_order_relaxed);
    }
    return top;
  }

  void share(std::uint32_t index) noexcept {
    entries_[index].leases.fetch_add(1, std::memory_order_relaxed);
  }

  void release(std::uint32_t index) noexcept {
    if (entries_[index].leases.fetch_sub(1, std::memory_order_acq_rel) == 1) push(index);
  }

  Buffer buffer(std::uint32_t index) const {
    return region_.buffer(index * buffer_bytes_, buffer_bytes_);
  }
  std::size_t capacity() const noexcept { return entries_.size(); }
  std::size_t available() const noexcept { return available_.load(std::memory_order_relaxed); }

 private:
  struct Entry {
    std::atomic<std::uint32_t> leases{0};
    std::uint32_t below = none;
  };

  void push(std::uint32_t index) noexcept {
    available_.fetch_add(1, std::memory_order_relaxed);
    std::uint32_t top = top_.load(std::memory_order_relaxed);
    do {
      entries_[index].below = top;
    } while (!top_.compare_exchange_weak(top, index, std::memory_order_release,
                                         std::memory_order_relaxed));
  }

  Region region_;
  std::size_t buffer_bytes_;
  std::vector<Entry> entries_;
  std::atomic<std::uint32_t> top_{none};
  std::atomic<std::size_t> available_{0};
};

Lease::Lease(std::shared_ptr<detail::PoolState> pool, std::uint32_t index) noexcept
    : pool_(std::move(pool)), index_(index) {}

Lease::Lease(const Lease& other) noexcept : pool_(other.pool_), index_(other.index_) {
  if (pool_) pool_->share(index_);
}

Lease& Lease::operator=(Lease other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(index_, other.index_);
  return *this;
}

Lease::~Lease() {
  if (pool_) pool_->release(index_);
}

Buffer Lease::buffer() const { return pool_->buffer(index_); }

Pool::Pool(Region region, std::size_t buffer_bytes) {
  const std::size_t region_bytes = region.buffer().size_bytes();
  const std::size_t count = buffer_bytes == 0 ? 0 : region_bytes / buffer_bytes;
  if (count == 0 || count > detail::PoolState::none) {
    throw SetupError(
        fmt::format("cannot cut a region of {} bytes into buffers of {}: a pool holds "
                    "1 to 2^32 - 1 of them",
                    region_bytes, buffer_bytes));
  }
  state_ = std::make_shared<detail::PoolState>(std::move(region), buffer_bytes, count);
}

Lease Pool::acquire() noexcept {
  const std::uint32_t index = state_->pop();
  return index == detail::PoolState::none ? Lease{} : Lease{state_, index};
}

std::size_t Pool::capacity() const noexcept { return state_->capacity(); }

std::size_t Pool::available() const noexcept { return state_->available(); }

}  // namespace headrace
