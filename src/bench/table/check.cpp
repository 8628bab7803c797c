#include "bench/table/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "core/arithmetic.hpp"
#include "stream/pattern.hpp"

namespace headrace::bench::table {
namespace {

constexpr std::size_t row_samples = compute::gemm_size;
constexpr std::size_t rows_to_check = 32;
constexpr std::size_t columns_to_check = 8;

template <typename Element>
std::vector<Element> read_all(const Buffer& buffer) {
  std::vector<Element> elements(buffer.size_bytes() / sizeof(Element));
  buffer.read(std::as_writable_bytes(std::span{elements}));
  return elements;
}

/// Undoes `pattern_to_float()`.
std::uint32_t pattern_bits(float sample) noexcept {
  return std::abs(sample) <= 1 ? static_cast<std::uint32_t>((double{sample} + 1) * 0x1p23) : 0;
}

/// One element of a result, and how far from it rounding can lead.
struct Expected {
  std::complex<double> value;
  double tolerance = 0;
};

Expected fft_bin(std::span<const float> row, std::size_t bin) {
  Expected expected;
  for (std::size_t at = 0; at < row.size(); ++at) {
    const double turns = static_cast<double>(at * bin % row_samples) / row_samples;
    expected.value += std::polar(1.0, -2 * std::numbers::pi * turns) * double{row[at]};
    expected.tolerance += 1e-5 * std::abs(row[at]);
  }
  return expected;
}

Expected gemm_element(std::span<const float> row, std::size_t column, Workload workload) {
  static const std::vector<float> weights = compute::default_weights();
  // 1024 roundings of 2^-24 each, and for FP16 two more of 2^-11.
  const double rounding = workload == Workload::gemm_fp16 ? 1.5e-3 : 7e-5;
  Expected expected;
  for (std::size_t at = 0; at < row.size(); ++at) {
    const double product = double{row[at]} * weights[at * compute::gemm_size + column];
    expected.value += product;
    expected.tolerance += rounding * std::abs(product);
  }
  return expected;
}

void check_row(const Window& window, Workload workload, std::span<const float> samples,
               std::size_t row, Findings& findings) {
  const compute::ResultShape& shape = window.shape().result;
  const std::vector<float> got =
      read_all<float>(window.result_buffer().slice(row * shape.row_bytes(), shape.row_bytes()));
  samples = samples.subspan(row * row_samples);
  samples = samples.first(std::min(samples.size(), row_samples));
  for (std::size_t number = 0; number < columns_to_check; ++number) {
    const std::size_t column = detail::splitmix64(row, number) % shape.columns;
    const auto [expected, tolerance] =
        shape.complex ? fft_bin(samples, column) : gemm_element(samples, column, workload);
    const std::complex<double> value =
        shape.complex ? std::complex<double>{got[2 * column], got[2 * column + 1]}
                      : std::complex<double>{got[column]};
    if (std::abs(value - expected) <= tolerance) continue;
    findings.fail(fmt::format("row {}, column {} of the {} of a window is wrong by {:.3g}", row,
                              column, to_string(workload), std::abs(value - expected)));
  }
}

}  // namespace

void check_window(const Window& window, Workload workload, Payloads payloads, Findings& findings) {
  const WindowShape& shape = window.shape();
  const std::vector<float> samples = read_all<float>(window.samples_buffer());
  const std::vector<std::uint8_t> mask = read_all<std::uint8_t>(window.mask_buffer());

  std::vector<std::size_t> filled;
  for (std::size_t slot = 0; slot < shape.slots; ++slot) {
    const std::uint64_t index = window.first_index() + slot;
    const std::span packet = std::span{samples}.subspan(slot * shape.samples_per_packet);
    const std::uint32_t key =
        payloads == Payloads::by_index ? detail::pattern_word(index, 0) : pattern_bits(packet[0]);
    if (mask[slot] != 0) filled.push_back(slot);
    for (std::uint32_t word = 0; word < shape.samples_per_packet; ++word) {
      const float expected =
          mask[slot] != 0 ? detail::pattern_to_float(key + detail::pattern_word(0, word)) : 0;
      if (packet[word] == expected) continue;
      findings.fail(fmt::format("sample {} of packet {} is not what was sent", word, index));
      return;
    }
  }
  if (filled.empty()) return;
  findings.pass();

  // A row with no packet in it would be right whatever the workload did with its samples.
  for (std::size_t number = 0; shape.result.rows != 0 && number < rows_to_check; ++number) {
    const std::size_t sample =
        number * (filled.size() * shape.samples_per_packet - 1) / (rows_to_check - 1);
    const std::size_t position =
        filled[sample / shape.samples_per_packet] * shape.samples_per_packet +
        sample % shape.samples_per_packet;
    check_row(window, workload, samples, position / row_samples, findings);
  }
}

}  // namespace headrace::bench::table
