#include "dma_buf.hpp"

#include <cuda.h>
#include <fmt/format.h>

#include "headrace/core/error.hpp"
#include "runtime.hpp"

namespace headrace::cuda {

detail::Descriptor export_dma_buf(std::span<std::byte> memory) {
  const auto address = reinterpret_cast<CUdeviceptr>(memory.data());
  if (const auto page_bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
      address % page_bytes != 0 || memory.size() % page_bytes != 0) {
    throw SetupError(
        "cannot make a dma-buf of GPU memory that is not whole pages; allocate a multiple of 2 "
        "MiB");
  }
  const auto get_handle = reinterpret_cast<decltype(&cuMemGetHandleForAddressRange)>(
      driver_function("cuMemGetHandleForAddressRange"));
  int descriptor = -1;
  const CUresult result =
      get_handle == nullptr
          ? CUDA_ERROR_NOT_SUPPORTED
          : get_handle(&descriptor, address, memory.size(), CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
  if (result != CUDA_SUCCESS) {
    throw SetupError(fmt::format(
        "the GPU gives no dma-buf for a NIC to write into (driver error {}): that takes a GPU with "
        "GPUDirect RDMA, NVIDIA's open kernel modules and Linux 5.12; use split=host",
        static_cast<int>(result)));
  }
  return detail::Descriptor{descriptor};
}

}  // namespace headrace::cuda
