#include "bench/steps/row_checks.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "core/arithmetic.hpp"
#include "headrace/compute/plan.hpp"

namespace headrace::bench {
namespace {

using compute::gemm_size;
using Complex = std::complex<double>;

constexpr double largest_float = std::numeric_limits<float>::max();
constexpr double least_float = std::numeric_limits<float>::min();
constexpr double largest_fp16 = 65504;

/// With the 11 significant bits of FP16, ties to even, and any exponent.
float with_fp16_precision(float value) noexcept {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::bit_cast<float>((bits + 0xFFFU + (bits >> 13 & 1U)) & ~0x1FFFU);
}

}  // namespace

// Bin k has the weight z^k, where z lies half-way between two roots of unity. Then z^N is -1, and
// the DFT of the weights is a geometric series: 2 / (1 - z w^n), with w = exp(-2 pi i / N).
FftCheck::FftCheck(std::size_t length) : of_bins_(length), of_samples_(length) {
  const double half_step = std::numbers::pi / static_cast<double>(length);
  const std::size_t half_steps = length / 3 * 2 + 1;
  for (std::size_t index = 0; index < length; ++index) {
    of_bins_[index] =
        std::polar(1.0, half_step * static_cast<double>(index * half_steps % (2 * length)));
    const double angle =
        half_step * (static_cast<double>(half_steps) - 2 * static_cast<double>(index));
    of_samples_[index] = {1, 1 / std::tan(angle / 2)};
  }
}

std::optional<bool> FftCheck::holds(std::span<const float> input,
                                    std::span<const float> output) const {
  const auto length = static_cast<double>(of_bins_.size());
  Complex difference;
  double energy = 0;
  for (std::size_t index = 0; index < input.size() / 2; ++index) {
    const Complex sample{input[2 * index], input[2 * index + 1]};
    difference += sample * of_samples_[index];
    energy += std::norm(sample);
  }
  const double result_norm = std::sqrt(energy * length);
  if (!(result_norm < largest_float / 16)) return std::nullopt;
  const double expected = std::abs(difference);
  for (std::size_t bin = 0; bin < of_bins_.size(); ++bin) {
    difference -= Complex{output[2 * bin], output[2 * bin + 1]} * of_bins_[bin];
  }
  // Rounding errors add up to about 2e-7 of the result's norm, or of the sum if they all agree.
  return std::abs(difference) <= 2e-5 * result_norm + 2e-6 * expected + length * least_float;
}

GemmCheck::GemmCheck(std::span<const float> weights, bool fp16)
    : fp16_(fp16), of_columns_(gemm_size), of_samples_(gemm_size), energies_(gemm_size) {
  for (std::size_t column = 0; column < gemm_size; ++column) {
    of_columns_[column] = (detail::splitmix64(3, column) & 1) != 0 ? 1 : -1;
  }
  for (std::size_t index = 0; index < weights.size(); ++index) {
    const double weight = fp16 ? with_fp16_precision(weights[index]) : weights[index];
    of_samples_[index / gemm_size] += weight * of_columns_[index % gemm_size];
    energies_[index / gemm_size] += weight * weight;
  }
}

std::optional<bool> GemmCheck::holds(std::span<const float> input,
                                     std::span<const float> output) const {
  const double largest = fp16_ ? largest_fp16 : largest_float / gemm_size;
  double difference = 0;
  double energy = 0;
  for (std::size_t index = 0; index < input.size(); ++index) {
    if (!(std::abs(input[index]) <= largest)) return std::nullopt;
    const double sample = fp16_ ? with_fp16_precision(input[index]) : input[index];
    difference += sample * of_samples_[index];
    energy += sample * sample * energies_[index];
  }
  for (std::size_t column = 0; column < gemm_size; ++column) {
    difference -= output[column] * of_columns_[column];
  }
  // Rounding errors add up to about 5e-7 of the result's norm. Tensor cores truncate their sums, so
  // FP16 is allowed more, and underflow takes up to 2^-25 from each of its inputs.
  const double underflow = gemm_size * (fp16_ ? 0x1p-24 : gemm_size * least_float);
  return std::abs(difference) <= (fp16_ ? 2e-4 : 5e-5) * std::sqrt(energy) + underflow;
}

}  // namespace headrace::bench
