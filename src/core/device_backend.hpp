#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "headrace/core/device.hpp"
#include "headrace/core/region.hpp"

namespace headrace::detail {

/// A device's hold on some memory, which ends when `hold` is dropped.
struct Registration {
  MemoryKind kind = MemoryKind::host;
  std::shared_ptr<void> hold;
};

/// One for each device in the process, shared by every handle to it. A task library finds its own
/// interface on it by `dynamic_cast`. Safe on any thread.
class DeviceBackend {
 public:
  virtual ~DeviceBackend() = default;

  virtual const DeviceInfo& info() const noexcept = 0;
  virtual bool has(Capability capability) const = 0;
  virtual std::optional<DeviceUsage> usage() const { return std::nullopt; }

  /// Makes `memory` usable by the device's tasks, at the same address. Throws SetupError.
  virtual Registration register_memory(std::span<std::byte> memory, Access access) = 0;

  /// Zeroed memory of the device's own. Throws SetupError.
  virtual std::shared_ptr<std::byte> allocate(std::size_t size_bytes) = 0;

  /// Copies between the host and the device's own memory, and waits. Throws Error.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t size_bytes) = 0;
};

}  // namespace headrace::detail
