#pragma once

#include <cstddef>
#include <memory>

#include "core/device_backend.hpp"

// See the members of `DeviceBackend` with these names. They work on the thread's current GPU.
namespace headrace::cuda {

std::shared_ptr<std::byte> allocate_shareable(std::size_t size_bytes, detail::MemoryHandle& handle);
std::shared_ptr<std::byte> open_shared(const detail::MemoryHandle& handle, std::size_t size_bytes);

}  // namespace headrace::cuda
