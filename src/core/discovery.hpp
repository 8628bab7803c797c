#pragma once

#include <optional>
#include <vector>

#include "core/sysfs.hpp"
#include "headrace/core/device.hpp"

namespace headrace::detail {

struct DiscoveredDevice {
  DeviceInfo info;
  std::optional<unsigned> numa_node;
};

/// The network and RDMA devices in the sysfs at `root`, each followed by its children. It only
/// reads, and leaves out what it cannot.
std::vector<DiscoveredDevice> discover_network(const sysfs::Path& root);

}  // namespace headrace::detail
