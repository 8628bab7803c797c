#pragma once

#include <optional>
#include <string>

#include "headrace/core/device.hpp"

namespace headrace::cuda {

/// One GPU as the driver's management library sees it. That library is loaded at run time, and
/// where it is missing every answer is empty.
class Nvml {
 public:
  explicit Nvml(const std::string& pci_address);

  static std::string driver_version();
  std::string firmware_version() const;
  std::optional<DeviceUsage> usage() const;

 private:
  void* handle_ = nullptr;
};

}  // namespace headrace::cuda
