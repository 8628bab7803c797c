#include "gpu_check.hpp"
#include "stream/pattern.hpp"

namespace headrace::bench {
namespace {

constexpr unsigned row_length = 1024;
constexpr unsigned warp_size = 32;

__global__ void pause(unsigned nanoseconds) {
  for (unsigned slept = 0; slept < nanoseconds; slept += 100'000) __nanosleep(100'000);
}

/// One block for each slot.
__global__ void check_samples(const float* samples, const bool* mask, unsigned samples_per_packet,
                              std::uint64_t first_index, CheckCounts* counts) {
  const bool filled = mask[blockIdx.x];
  if (filled && threadIdx.x == 0) atomicAdd(&counts->filled_slots, 1);
  for (unsigned word = threadIdx.x; word < samples_per_packet; word += blockDim.x) {
    const float sent = filled ? detail::pattern_float(first_index + blockIdx.x, word) : 0;
    if (samples[std::size_t{blockIdx.x} * samples_per_packet + word] != sent) {
      atomicAdd(&counts->wrong_samples, 1);
    }
  }
}

__device__ double warp_sum(double value) {
  for (unsigned other = warp_size / 2; other > 0; other /= 2)
    value += __shfl_xor_sync(~0U, value, other);
  return value;
}

/// One warp for each row. Without weights, it checks the real part of one bin of the row's FFT.
__global__ void check_results(const float* samples, const float* weights, const float* results,
                              unsigned columns, unsigned turn, double tolerance,
                              CheckCounts* counts) {
  const std::size_t row = blockIdx.x;
  const unsigned column = (row + turn) % columns;
  double sum = 0;
  double magnitude = 0;
  for (unsigned at = threadIdx.x; at < row_length; at += warp_size) {
    const double factor = weights != nullptr ? weights[at * row_length + column]
                                             : cospi(2.0 * at * column / row_length);
    const double term = samples[row * row_length + at] * factor;
    sum += term;
    magnitude += fabs(term);
  }
  const double result = results[(row * columns + column) * (weights != nullptr ? 1 : 2)];
  const bool close = fabs(result - warp_sum(sum)) <= tolerance * warp_sum(magnitude);
  if (!close && threadIdx.x == 0) atomicAdd(&counts->wrong_results, 1);
}

}  // namespace

void queue_check(const Window& window, Workload workload, const float* weights, unsigned delay_ns,
                 CheckCounts* counts) {
  const WindowShape& shape = window.shape();
  const auto* const samples = static_cast<const float*>(window.data());
  if (delay_ns != 0) pause<<<1, 1, 0, window.stream()>>>(delay_ns);
  check_samples<<<shape.slots, 256, 0, window.stream()>>>(
      samples, window.mask(), shape.samples_per_packet, window.first_index(), counts);
  if (workload == Workload::none) return;
  check_results<<<shape.result.rows, warp_size, 0, window.stream()>>>(
      samples, workload == Workload::fft ? nullptr : weights,
      reinterpret_cast<const float*>(window.result_buffer().data()), shape.result.columns,
      window.first_index() / shape.slots, workload == Workload::gemm_fp16 ? 1e-3 : 1e-5, counts);
}

}  // namespace headrace::bench
