#pragma once

#include <vector>

#include "core/device_backend.hpp"
#include "core/discovery.hpp"

namespace headrace::detail {

/// The error for using a network or RDMA device as one that runs tasks.
SetupError runs_no_tasks(const DeviceInfo& device);

/// A network or RDMA device as it was when listed. It can be described, and that is all.
class NetworkDevice final : public DeviceBackend {
 public:
  explicit NetworkDevice(DiscoveredDevice found) : found_(std::move(found)) {}

  const DeviceInfo& info() const noexcept override { return found_.info; }
  std::optional<unsigned> numa_node() const noexcept { return found_.numa_node; }
  bool has(Capability /*capability*/) const override { return false; }

  Registration register_memory(std::span<std::byte> /*memory*/, Access /*access*/) override {
    throw runs_no_tasks(info());
  }
  std::shared_ptr<std::byte> allocate(std::size_t /*size_bytes*/) override {
    throw runs_no_tasks(info());
  }
  void copy(std::byte* /*to*/, const std::byte* /*from*/, std::size_t /*size_bytes*/) override {
    throw runs_no_tasks(info());
  }

 private:
  DiscoveredDevice found_;
};

std::vector<Device> network_devices(const sysfs::Path& root, const DeviceOptions& options);

}  // namespace headrace::detail
