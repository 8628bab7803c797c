#pragma once

#include <complex>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

// Checks of a workload's result, a row at a time. Computing the whole of it plainly would take a
// thousand times as long as the run. So each compares a weighted sum of every element of the row
// with what the workload's definition gives for that sum, in double precision. They return nothing
// for an input with a value that the workload cannot hold. An input may be shorter than a row.
namespace headrace::bench {

class FftCheck {
 public:
  explicit FftCheck(std::size_t length);

  /// Both are complex64.
  std::optional<bool> holds(std::span<const float> input, std::span<const float> output) const;

 private:
  std::vector<std::complex<double>> of_bins_;
  std::vector<std::complex<double>> of_samples_;  // The DFT of `of_bins_`.
};

class GemmCheck {
 public:
  GemmCheck(std::span<const float> weights, bool fp16);

  std::optional<bool> holds(std::span<const float> input, std::span<const float> output) const;

 private:
  bool fp16_;
  std::vector<double> of_columns_;  // Each 1 or -1.
  std::vector<double> of_samples_;  // B times `of_columns_`.
  std::vector<double> energies_;    // Of B's rows.
};

}  // namespace headrace::bench
