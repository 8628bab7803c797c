#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

namespace detail {
class DeviceBackend;
}

enum class DeviceKind : std::uint8_t { cpu, gpu };

/// A kind of task that a device can run.
enum class Capability : std::uint8_t {
  place,
  fft,
  gemm,
  gemm_fp16,
  dma,
  compress,
  sha,
  aes_gcm,
  erasure,
  comch,
  sync_event,
};

std::string_view to_string(DeviceKind kind) noexcept;
std::string_view to_string(Capability capability) noexcept;

/// What a device is. A string is empty where the device has no such thing.
struct DeviceInfo {
  std::string name;  ///< "cpu", "cuda:0"
  DeviceKind kind = DeviceKind::cpu;
  std::string model;
  std::string pci_address;  ///< "0000:03:00.0"
  std::string driver_version;
  std::string firmware_version;
  std::size_t memory_bytes = 0;
};

/// The share of the driver's last sampling period in which each part of a GPU was busy.
struct DeviceUsage {
  double compute_percent = 0;
  double memory_percent = 0;
};

struct DeviceOptions {
  /// Threads that each context of a task library has on the CPU: at most 256. With none, tasks run
  /// inside `Engine::poll()`. With several, they run at the same time.
  std::size_t worker_threads = 0;
};

/// A copyable handle to a device. Safe on any thread.
class Device {
 public:
  explicit Device(std::shared_ptr<detail::DeviceBackend> backend,
                  const DeviceOptions& options = {}) noexcept;

  const DeviceInfo& info() const noexcept;
  const std::string& name() const noexcept { return info().name; }

  const DeviceOptions& options() const noexcept { return options_; }

  /// May load the module that provides the capability.
  bool has(Capability capability) const;
  std::vector<Capability> capabilities() const;

  /// Empty where the device or its driver does not say. May block for milliseconds.
  std::optional<DeviceUsage> usage() const;

  /// For the library and its modules.
  detail::DeviceBackend& backend() const noexcept { return *backend_; }

 private:
  std::shared_ptr<detail::DeviceBackend> backend_;
  DeviceOptions options_;
};

/// Every device that can be opened, the CPU first.
std::vector<Device> list_devices();

/// Opens "cpu" or "cuda:N". Throws SetupError, and never falls back to another device.
Device open_device(std::string_view name, const DeviceOptions& options = {});

/// Opens the first device of `list_devices()` that has `capability`. Throws SetupError.
Device open_device(Capability capability, const DeviceOptions& options = {});

/// An optional part of the library, loaded when first needed.
struct ModuleInfo {
  std::string name;
  std::string purpose;
  std::string problem;  ///< Why it cannot be used and what to do. Empty if it can.
};

/// Tries every module.
std::vector<ModuleInfo> list_modules();

/// A device's in-order work queue. Converts to `cudaStream_t`, and is null on the CPU.
struct NativeStream {
  void* handle = nullptr;

  template <typename Opaque>
  operator Opaque*() const noexcept {
    return static_cast<Opaque*>(handle);
  }
};

}  // namespace headrace
