#include "headrace/core/device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/host.hpp"
#include "core/module.hpp"
#include "core/text.hpp"

namespace headrace {
namespace {

// In the order of the enumerators.
constexpr auto capability_names =
    std::to_array<std::string_view>({"place", "fft", "gemm", "gemm_fp16", "dma", "compress", "sha",
                                     "aes_gcm", "erasure", "comch", "sync_event"});

}  // namespace

std::string_view to_string(DeviceKind kind) noexcept {
  constexpr auto names = std::to_array<std::string_view>({"cpu", "gpu", "network", "rdma"});
  return names[static_cast<std::size_t>(kind)];
}

std::string_view to_string(Capability capability) noexcept {
  return capability_names[static_cast<std::size_t>(capability)];
}

Device::Device(std::shared_ptr<detail::DeviceBackend> backend,
               const DeviceOptions& options) noexcept
    : backend_(std::move(backend)), options_(options) {}

const DeviceInfo& Device::info() const noexcept { return backend_->info(); }

bool Device::has(Capability capability) const { return backend_->has(capability); }

std::vector<Capability> Device::capabilities() const {
  std::vector<Capability> found;
  for (std::size_t number = 0; number < capability_names.size(); ++number) {
    if (const auto capability = static_cast<Capability>(number); has(capability)) {
      found.push_back(capability);
    }
  }
  return found;
}

std::optional<DeviceUsage> Device::usage() const { return backend_->usage(); }

std::vector<Device> list_devices() {
  std::vector<Device> devices{Device{detail::host_device()}};
  if (detail::module_problem("cuda").empty()) {
    for (auto& gpu : detail::load_module("cuda").devices()) devices.emplace_back(std::move(gpu));
  }
  return devices;
}

Device open_device(std::string_view name, const DeviceOptions& options) {
  std::string wanted = detail::to_lower(name);
  if (wanted == "cpu") return Device{detail::host_device(), options};
  if (wanted == "cuda") wanted = "cuda:0";

  if (wanted.starts_with("cuda:")) {
    if (const std::string problem = detail::module_problem("cuda"); !problem.empty()) {
      throw SetupError(fmt::format("cannot open the device {}: {}, or use the device 'cpu'",
                                   detail::quote(name), problem));
    }
  }
  std::vector<std::string> names;
  for (const Device& device : list_devices()) {
    if (device.name() == wanted) return device;
    names.push_back(device.name());
  }
  throw SetupError(fmt::format("there is no device {}; choose from {} (a GPU is cuda:N)",
                               detail::quote(name), fmt::join(names, ", ")));
}

Device open_device(Capability capability, const DeviceOptions& options) {
  // The CPU is asked first so that no GPU library is loaded for nothing.
  if (Device cpu{detail::host_device(), options}; cpu.has(capability)) return cpu;
  for (const Device& device : list_devices()) {
    if (device.has(capability)) return device;
  }
  throw SetupError(fmt::format("no device can run {}; `headrace devices` says what is missing",
                               to_string(capability)));
}

}  // namespace headrace
