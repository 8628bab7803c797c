#include <algorithm>
#include <cstdint>

#include "copy_kernel.hpp"
#include "core/arithmetic.hpp"

namespace headrace::cuda {
namespace {

constexpr unsigned threads_per_block = 256;
constexpr std::size_t max_blocks = 64;  // Enough to fill the link.

__global__ void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t first = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x;
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  const std::size_t words = addresses % sizeof(uint4) == 0 ? bytes / sizeof(uint4) : 0;
  for (std::size_t word = first; word < words; word += step) {
    reinterpret_cast<uint4*>(to)[word] = reinterpret_cast<const uint4*>(from)[word];
  }
  for (std::size_t at = words * sizeof(uint4) + first; at < bytes; at += step) to[at] = from[at];
}

}  // namespace

cudaError_t load_copy_kernel() noexcept {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, copy_bytes);
}

cudaError_t launch_copy(std::byte* to, const std::byte* from, std::size_t bytes,
                        cudaStream_t stream) noexcept {
  const auto blocks = static_cast<unsigned>(
      std::min(detail::divide_up(bytes, threads_per_block * sizeof(uint4)), max_blocks));
  void* parameters[] = {&to, &from, &bytes};
  return cudaLaunchKernel(copy_bytes, blocks, threads_per_block, parameters, 0, stream);
}

}  // namespace headrace::cuda
