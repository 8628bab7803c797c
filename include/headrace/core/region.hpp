#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "headrace/core/device.hpp"
#include "headrace/core/error.hpp"

namespace headrace {

namespace detail {
struct RegionState;
}

/// What tasks may do to a region.
enum class Access : std::uint8_t { read_only, read_write };

enum class MemoryKind : std::uint8_t {
  host,    ///< The CPU can read it. It is pinned while registered with a GPU.
  device,  ///< The device's own memory. On the CPU that is host memory.
};

/// A view of part of a region, passed by value. It must not outlive the region.
class Buffer {
 public:
  /// No memory: what a task takes for a buffer that it is to leave out.
  Buffer() = default;

  /// An address on the device unless `on_host()`.
  std::byte* data() const noexcept { return data_; }
  std::size_t size_bytes() const noexcept { return size_bytes_; }
  bool empty() const noexcept { return size_bytes_ == 0; }
  bool on_host() const noexcept;

  /// Throws SetupError if the part lies outside this buffer.
  Buffer slice(std::size_t offset, std::size_t size_bytes) const;

  /// `ok` if a task on `device` may use the buffer in that way. An empty buffer always may.
  [[nodiscard]] Status check(const Device& device, Access access) const noexcept;

  /// Copy the front of the buffer to or from host memory, and return when that is done. They do
  /// not wait for tasks in flight. Throw Error.
  void read(std::span<std::byte> to) const;
  void write(std::span<const std::byte> from) const;

 private:
  friend class Region;
  Buffer(const detail::RegionState* region, std::byte* data, std::size_t size_bytes) noexcept
      : region_(region), data_(data), size_bytes_(size_bytes) {}

  const detail::RegionState* region_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t size_bytes_ = 0;
};

/// Memory registered with a device, so that tasks use it in place. Copies share the registration,
/// which ends with the last of them. Keep one until the tasks that use it are done.
class Region {
 public:
  /// Registers the caller's memory, on the host or on `device`, which must outlive the region.
  /// Throws SetupError.
  Region(std::span<std::byte> memory, const Device& device, Access access = Access::read_write);

  /// Allocates zeroed memory, aligned to 256 bytes and already faulted in. Throws SetupError.
  static Region allocate(std::size_t size_bytes, const Device& device, MemoryKind kind);

  Buffer buffer() const noexcept;
  /// Throws SetupError if the part lies outside the region.
  Buffer buffer(std::size_t offset, std::size_t size_bytes) const;

 private:
  explicit Region(std::shared_ptr<const detail::RegionState> state) noexcept;

  std::shared_ptr<const detail::RegionState> state_;
};

}  // namespace headrace
