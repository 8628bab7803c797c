#include <fmt/format.h>
#include <isa-l/erasure_code.h>

#include <atomic>

#include "tasks/erasure/access.hpp"

namespace headrace::erasure {
namespace {

void check_counts(std::size_t data, std::size_t redundancy) {
  if (data == 0 || redundancy == 0 || data > max_blocks || redundancy > max_blocks - data) {
    throw SetupError(fmt::format(
        "cannot make a code of {} data and {} redundancy blocks: out of range; choose at least 1 "
        "of each, and at most {} in all",
        data, redundancy, max_blocks));
  }
}

/// The sizes for which ISA-L documents that every choice of surviving rows is invertible.
bool vandermonde_is_safe(std::size_t data, std::size_t redundancy) noexcept {
  return data <= 3 || redundancy <= 3 || (data == 4 && redundancy <= 21) ||
         (redundancy == 4 && data <= 21) || (data == 5 && redundancy == 5);
}

std::vector<std::uint8_t> generate(std::size_t data, std::size_t redundancy, Matrix matrix) {
  check_counts(data, redundancy);
  if (matrix == Matrix::vandermonde && !vandermonde_is_safe(data, redundancy)) {
    throw SetupError(fmt::format(
        "cannot make a vandermonde code of {} data and {} redundancy blocks: at that size some "
        "losses may not be recoverable; use the cauchy matrix",
        data, redundancy));
  }
  std::vector<std::uint8_t> rows((data + redundancy) * data);
  const auto fill = matrix == Matrix::vandermonde ? gf_gen_rs_matrix : gf_gen_cauchy1_matrix;
  fill(rows.data(), static_cast<int>(data + redundancy), static_cast<int>(data));
  // The rows above these are the identity.
  return {rows.begin() + static_cast<std::ptrdiff_t>(data * data), rows.end()};
}

std::uint64_t next_serial() noexcept {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

}  // namespace

Code::Code(std::size_t data_blocks, std::size_t redundancy_blocks, Matrix matrix)
    : Code(data_blocks, redundancy_blocks, generate(data_blocks, redundancy_blocks, matrix)) {}

Code::Code(std::size_t data_blocks, std::size_t redundancy_blocks,
           std::span<const std::uint8_t> coefficients)
    : data_blocks_(data_blocks), redundancy_blocks_(redundancy_blocks), serial_(next_serial()) {
  check_counts(data_blocks, redundancy_blocks);
  if (coefficients.size() != data_blocks * redundancy_blocks) {
    throw SetupError(fmt::format(
        "cannot make a code from {} coefficients: it needs {} rows of {}; leave out the identity "
        "rows of the data blocks",
        coefficients.size(), redundancy_blocks, data_blocks));
  }
  coefficients_.assign(coefficients.begin(), coefficients.end());
  tables_.resize(table_bytes * coefficients.size());
  ec_init_tables(static_cast<int>(data_blocks), static_cast<int>(redundancy_blocks),
                 coefficients_.data(), tables_.data());
}

}  // namespace headrace::erasure
