#pragma once

#include <cstddef>
#include <memory>

#include "core/executor.hpp"
#include "headrace/core/fault_device.hpp"

namespace headrace::detail {

/// What makes a `Device` a fault device.
struct FaultSource {
  FaultRule rule;

  /// Null for an ordinary device.
  static const FaultSource* of(const Device& device) noexcept { return device.faults_.get(); }
  static void attach(Device& device, FaultRule rule) {
    device.faults_ = std::make_shared<const FaultSource>(FaultSource{std::move(rule)});
  }
};

/// `executor` itself, unless `device` is a fault device. At most `depth` tasks are in flight.
std::unique_ptr<Executor> with_faults(const Device& device, std::size_t depth,
                                      std::unique_ptr<Executor> executor);

}  // namespace headrace::detail
