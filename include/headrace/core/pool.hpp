#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "headrace/core/region.hpp"

namespace headrace {

namespace detail {
class PoolState;
}

/// Shared ownership of one buffer of a pool, which returns to the pool with the last copy. It may
/// outlive the pool, and copies may be made and dropped on any thread. Nothing here allocates.
class Lease {
 public:
  Lease() = default;
  Lease(const Lease& other) noexcept;
  Lease(Lease&& other) noexcept = default;
  Lease& operator=(Lease other) noexcept;
  ~Lease();

  explicit operator bool() const noexcept { return pool_ != nullptr; }
  /// Requires a lease that is not empty.
  Buffer buffer() const;
  /// Which of the pool's buffers this is, counted from the start of the region.
  std::uint32_t index() const noexcept { return index_; }

 private:
  friend class Pool;
  Lease(std::shared_ptr<detail::PoolState> pool, std::uint32_t index) noexcept;

  std::shared_ptr<detail::PoolState> pool_;
  std::uint32_t index_ = 0;
};

/// A region cut into equal buffers.
class Pool {
 public:
  /// Throws SetupError unless the region holds between 1 and 2^32 - 1 buffers.
  Pool(Region region, std::size_t buffer_bytes);

  /// The buffer returned last, or an empty lease if all are out. One thread at a time.
  [[nodiscard]] Lease acquire() noexcept;

  std::size_t capacity() const noexcept;
  std::size_t available() const noexcept;

 private:
  std::shared_ptr<detail::PoolState> state_;
};

}  // namespace headrace
