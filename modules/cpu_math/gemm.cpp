#include <cblas.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "core/arithmetic.hpp"
#include "plans.hpp"

namespace headrace::cpu_math {
namespace {

using compute::gemm_size;

// Rounded rows are multiplied this many at a time: enough to repay OpenBLAS's packing of B.
constexpr std::size_t max_rounded_rows = 512;

// Magnitudes are ordered as their bits are, with NaN above infinity.
constexpr std::int32_t bits_of(float value) noexcept { return std::bit_cast<std::int32_t>(value); }
constexpr std::int32_t largest_fp16 = bits_of(65504.0F);
constexpr std::int32_t smallest_normal_fp16 = bits_of(0x1p-14F);
constexpr std::int32_t infinity = bits_of(std::numeric_limits<float>::infinity());

/// The nearest FP16 value, ties to even, or infinity. Highway's own conversion will not do, since
/// it truncates on processors without FP16 instructions.
float round_to_fp16(float value) noexcept {
  // Adding a power of two 13 places above the value's pushes out the bits that FP16 lacks.
  const std::int32_t exponent =
      std::clamp(bits_of(value) & infinity, smallest_normal_fp16, bits_of(0x1p15F));
  const auto shifter = std::bit_cast<float>(exponent + (13 << 23));
  const std::int32_t rounded = bits_of((std::abs(value) + shifter) - shifter);
  const std::int32_t limited = rounded > largest_fp16 ? std::max(rounded, infinity) : rounded;
  return std::copysign(std::bit_cast<float>(limited), value);
}

bool out_of_range(std::span<const float> row) noexcept {
  std::int32_t largest = 0;
  for (const float value : row) largest = std::max(largest, bits_of(std::abs(value)));
  return largest > largest_fp16 || (largest != 0 && largest < smallest_normal_fp16);
}

/// Writes `from`, scaled and rounded to FP16, and returns the end of what it wrote.
float* round_all(std::span<const float> from, float scale, float* to) noexcept {
  return std::ranges::transform(from, to, [=](float x) { return round_to_fp16(x * scale); }).out;
}

void multiply(const float* input, std::size_t rows, const float* weights, float* output) noexcept {
  constexpr auto size = static_cast<blasint>(gemm_size);
  cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, static_cast<blasint>(rows), size, size, 1,
              input, size, weights, size, 0, output, size);
}

class GemmPlan final : public compute::CpuPlan {
 public:
  GemmPlan(const compute::Backend& owner, const compute::PlanShape& shape,
           std::span<const float> weights)
      : CpuPlan(owner, shape), weights_(weights.begin(), weights.end()), padded_(gemm_size) {}

  std::size_t run(const float* input, float* output) noexcept override {
    const std::size_t whole_rows = shape().whole_rows();
    for (std::size_t row = 0; row < whole_rows; row += shape().rows_per_call) {
      multiply(input + row * gemm_size, std::min(shape().rows_per_call, whole_rows - row),
               weights_.data(), output + row * gemm_size);
    }
    if (shape().tail_floats() != 0) {
      std::copy_n(input + whole_rows * gemm_size, shape().tail_floats(), padded_.data());
      multiply(padded_.data(), 1, weights_.data(), output + whole_rows * gemm_size);
    }
    return 0;
  }

 private:
  std::vector<float> weights_;
  std::vector<float> padded_;
};

/// What tensor cores compute: the product of two FP16 values is exact in FP32.
class GemmFp16Plan final : public compute::CpuPlan {
 public:
  GemmFp16Plan(const compute::Backend& owner, const compute::PlanShape& shape,
               std::span<const float> weights)
      : CpuPlan(owner, shape),
        weights_(weights.size()),
        rounded_(std::min(shape.rows_per_call, max_rounded_rows) * gemm_size) {
    round_all(weights, shape.weight_scale, weights_.data());
  }

  std::size_t run(const float* input, float* output) noexcept override {
    const float unscale = 1 / (shape().sample_scale * shape().weight_scale);
    std::size_t rows_out_of_range = 0;
    for (std::size_t done = 0; done < shape().input_floats; done += rounded_.size()) {
      const std::span chunk{input + done, std::min(rounded_.size(), shape().input_floats - done)};
      const std::size_t rows = detail::divide_up(chunk.size(), gemm_size);
      std::fill(round_all(chunk, shape().sample_scale, rounded_.data()),
                rounded_.data() + rows * gemm_size, 0.0F);
      // Integers that need scaling always fit, and the others are in range as they are.
      for (std::size_t at = 0; shape().sample_scale == 1 && at < chunk.size(); at += gemm_size) {
        rows_out_of_range +=
            out_of_range(chunk.subspan(at, std::min(gemm_size, chunk.size() - at)));
      }
      multiply(rounded_.data(), rows, weights_.data(), output + done);
      // Not left to BLAS, which may scale partial sums and so lose small results to underflow.
      for (float& value : std::span{output + done, rows * gemm_size}) value *= unscale;
    }
    return rows_out_of_range;
  }

 private:
  std::vector<float> weights_;
  std::vector<float> rounded_;
};

}  // namespace

std::unique_ptr<compute::CpuPlan> plan_gemm(const compute::Backend& owner,
                                            const compute::PlanShape& shape,
                                            std::span<const float> weights) {
  if (shape.workload == Workload::gemm) return std::make_unique<GemmPlan>(owner, shape, weights);
  return std::make_unique<GemmFp16Plan>(owner, shape, weights);
}

}  // namespace headrace::cpu_math
