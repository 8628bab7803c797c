#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/device_backend.hpp"
#include "core/system.hpp"
#include "headrace/core/region.hpp"

namespace headrace::detail {

/// The exporter of some imported memory.
class Lender {
 public:
  virtual ~Lender() = default;
  /// `ok`, `stale_export` or `peer_gone`. It makes no system call, and is safe on any thread.
  virtual Status status() const noexcept = 0;
};

/// What a region is made of.
struct Memory {
  std::span<std::byte> bytes;
  Access access = Access::read_write;
  std::shared_ptr<std::byte> owner;  ///< Null for the caller's memory.
  // Memory that can be exported has one of these.
  Descriptor file;
  std::optional<MemoryHandle> handle;
  std::shared_ptr<const Lender> lender;  ///< Null unless imported.
};

struct RegionState : std::enable_shared_from_this<RegionState> {
  /// Throws SetupError.
  RegionState(Memory from, const DeviceList& list);

  static Region make(Memory from, const DeviceList& list) {
    return Region{std::make_shared<const RegionState>(std::move(from), list)};
  }
  static const RegionState& of(const Region& region) noexcept { return *region.state_; }
  static std::shared_ptr<const RegionState> share(const Buffer& buffer) noexcept {
    return buffer.region_ == nullptr ? nullptr : buffer.region_->weak_from_this().lock();
  }

  Memory memory;
  MemoryKind kind = MemoryKind::host;
  std::vector<Device> devices;  ///< One or more, each once. Only one unless `kind` is `host`.
  std::vector<std::shared_ptr<void>> holds;  // Last, so that they end before the memory is freed.
};

}  // namespace headrace::detail
