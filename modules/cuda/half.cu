#include <cuda_fp16.h>

#include "kernels.hpp"

namespace headrace::cuda {
namespace {

constexpr unsigned threads_per_row = compute::gemm_size / 4;
constexpr float largest_half = 65504.0F;
constexpr float smallest_normal_half = 0x1p-14F;

struct alignas(8) Half4 {
  __half2 low;
  __half2 high;
};

/// One block for each row.
__global__ void __launch_bounds__(threads_per_row)
    to_half(const float4* rows, float scale, Half4* halves, unsigned* rows_out_of_range) {
  const std::size_t index = std::size_t{blockIdx.x} * threads_per_row + threadIdx.x;
  const float4 loaded = rows[index];
  const float values[] = {loaded.x * scale, loaded.y * scale, loaded.z * scale, loaded.w * scale};
  halves[index] = {__floats2half2_rn(values[0], values[1]),
                   __floats2half2_rn(values[2], values[3])};
  if (rows_out_of_range == nullptr) return;

  bool too_large = false;
  bool normal = false;
  bool nonzero = false;
  for (const float value : values) {
    too_large |= !(fabsf(value) <= largest_half);
    normal |= fabsf(value) >= smallest_normal_half;
    nonzero |= value != 0;
  }
  const bool out_of_range =
      __syncthreads_or(too_large) || (!__syncthreads_or(normal) && __syncthreads_or(nonzero));
  if (out_of_range && threadIdx.x == 0) atomicAdd(rows_out_of_range, 1);
}

}  // namespace

cudaError_t launch_to_half(const float* rows, std::size_t row_count, float scale, void* halves,
                           unsigned* rows_out_of_range, cudaStream_t stream) noexcept {
  void* parameters[] = {&rows, &scale, &halves, &rows_out_of_range};
  return cudaLaunchKernel(to_half, row_count, threads_per_row, parameters, 0, stream);
}

}  // namespace headrace::cuda
