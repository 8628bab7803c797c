#pragma once

#include <cstddef>
#include <memory>

#include "core/device_backend.hpp"

namespace headrace::detail {

/// The device "cpu".
const std::shared_ptr<DeviceBackend>& host_device();

/// Zeroed pages, huge where the kernel gives them and already faulted in. Throws SetupError.
std::shared_ptr<std::byte> allocate_host(std::size_t size_bytes);

}  // namespace headrace::detail
