#include "nvml.hpp"

#include <dlfcn.h>

#include <array>

namespace headrace::cuda {
namespace {

void* library() {
  static void* const ready = []() -> void* {
    void* const opened = ::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (opened == nullptr) return nullptr;
    const auto init = reinterpret_cast<int (*)()>(::dlsym(opened, "nvmlInit_v2"));
    return init != nullptr && init() == 0 ? opened : nullptr;
  }();
  return ready;
}

// A build machine often lacks nvml.h. The few calls used here take plain types, and each returns 0
// for success.
template <typename... Arguments>
bool call(const char* name, Arguments... arguments) {
  if (library() == nullptr) return false;
  const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library(), name));
  return function != nullptr && function(arguments...) == 0;
}

constexpr unsigned version_bytes = 96;

}  // namespace

Nvml::Nvml(const std::string& pci_address) {
  if (!call("nvmlDeviceGetHandleByPciBusId_v2", pci_address.c_str(), &handle_)) handle_ = nullptr;
}

std::string Nvml::driver_version() {
  std::array<char, version_bytes> text{};
  return call("nvmlSystemGetDriverVersion", text.data(), version_bytes) ? text.data() : "";
}

std::string Nvml::firmware_version() const {
  std::array<char, version_bytes> text{};
  const bool known =
      handle_ != nullptr && call("nvmlDeviceGetVbiosVersion", handle_, text.data(), version_bytes);
  return known ? text.data() : "";
}

std::optional<DeviceUsage> Nvml::usage() const {
  struct {
    unsigned gpu;
    unsigned memory;
  } percent{};
  if (handle_ == nullptr || !call("nvmlDeviceGetUtilizationRates", handle_, &percent)) return {};
  return DeviceUsage{static_cast<double>(percent.gpu), static_cast<double>(percent.memory)};
}

}  // namespace headrace::cuda
