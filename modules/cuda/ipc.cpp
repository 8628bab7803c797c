#include "ipc.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/arithmetic.hpp"
#include "runtime.hpp"

namespace headrace::cuda {
namespace {

/// CUDA cuts small allocations from a block of this size, and a handle opens the whole block.
constexpr std::size_t block_bytes = 2 * detail::mib;

/// From `address` to the end of its allocation, or 0 if the driver does not say.
std::size_t bytes_from(const void* address) {
  using GetRange = int (*)(std::uintptr_t* base, std::size_t* size_bytes, std::uintptr_t address);
  const auto get_range = reinterpret_cast<GetRange>(driver_function("cuMemGetAddressRange_v2"));
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  std::uintptr_t base = 0;
  std::size_t size_bytes = 0;
  if (get_range == nullptr || get_range(&base, &size_bytes, first) != 0) return 0;
  return base + size_bytes - first;
}

}  // namespace

std::shared_ptr<std::byte> allocate_shareable(std::size_t size_bytes,
                                              detail::MemoryHandle& handle) {
  auto memory = allocate_on_gpu(std::max(size_bytes, detail::round_up(size_bytes, block_bytes)));
  cudaIpcMemHandle_t ipc_handle{};
  require(cudaIpcGetMemHandle(&ipc_handle, memory.get()), "share GPU memory");
  handle = std::bit_cast<detail::MemoryHandle>(ipc_handle);
  return memory;
}

std::shared_ptr<std::byte> open_shared(const detail::MemoryHandle& handle, std::size_t size_bytes) {
  void* address = nullptr;
  const cudaError_t result = cudaIpcOpenMemHandle(
      &address, std::bit_cast<cudaIpcMemHandle_t>(handle), cudaIpcMemLazyEnablePeerAccess);
  if (result != cudaSuccess) {
    cudaGetLastError();
    throw SetupError(
        fmt::format("cannot import GPU memory: {}; import it on the same GPU, in a process other "
                    "than its exporter",
                    cudaGetErrorString(result)));
  }
  const std::shared_ptr<std::byte> memory{static_cast<std::byte*>(address), cudaIpcCloseMemHandle};
  return bytes_from(address) >= size_bytes ? memory : nullptr;
}

}  // namespace headrace::cuda
