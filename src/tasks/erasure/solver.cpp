#include "tasks/erasure/solver.hpp"

#include <isa-l/erasure_code.h>

#include <algorithm>

namespace headrace::erasure {

Solver::Solution Solver::solve(const Code& code, const Losses& losses) noexcept {
  const std::uint64_t serial = CodeAccess::serial(code);
  const auto fits = [&](const Answer& answer) {
    return answer.code_serial == serial && answer.losses == losses;
  };
  if (!fits(*current_)) {
    if (const auto known = std::ranges::find_if(answers_, fits); known != answers_.end()) {
      current_ = &*known;
    } else {
      if (!eliminate(code, losses)) return {};
      current_ = &answers_[oldest_++ % remembered];
      current_->code_serial = serial;
      current_->losses = losses;
      read_off(code.data_blocks() + code.redundancy_blocks(), *current_);
    }
    ec_init_tables(static_cast<int>(current_->source_count),
                   static_cast<int>(losses.wanted.count()), current_->coefficients.data(),
                   tables_.data());
  }
  return {{current_->sources.data(), current_->source_count}, tables_.data()};
}

// Each redundancy block gives an equation over all blocks that sums to zero. Gauss-Jordan
// elimination leaves the nth missing block in the nth equation alone. Unlike inverting the first N
// surviving rows, this finds a solution for the caller's own matrix whenever there is one.
bool Solver::eliminate(const Code& code, const Losses& losses) noexcept {
  const std::size_t data = code.data_blocks();
  const std::size_t block_count = data + code.redundancy_blocks();
  const std::span equations{equations_.data(), code.redundancy_blocks()};
  for (std::size_t row = 0; row < equations.size(); ++row) {
    equations[row] = {};
    std::ranges::copy(code.coefficients().subspan(row * data, data), equations[row].begin());
    equations[row][data + row] = 1;
  }

  auto pivot = equations.begin();
  for (std::size_t block = 0; block < block_count; ++block) {
    if (!losses.missing[block]) continue;
    const auto found = std::find_if(pivot, equations.end(),
                                    [&](const Equation& each) { return each[block] != 0; });
    if (found == equations.end()) return false;
    std::iter_swap(pivot, found);
    const std::uint8_t inverse = gf_inv((*pivot)[block]);
    for (std::size_t at = 0; at < block_count; ++at) (*pivot)[at] = gf_mul((*pivot)[at], inverse);
    for (Equation& other : equations) {
      const std::uint8_t factor = other[block];
      if (&other == &*pivot || factor == 0) continue;
      for (std::size_t at = 0; at < block_count; ++at) other[at] ^= gf_mul((*pivot)[at], factor);
    }
    ++pivot;
  }
  return true;
}

// Only pivots were mixed into one another, so they name at most N surviving blocks.
void Solver::read_off(std::size_t block_count, Answer& answer) const noexcept {
  const Losses& losses = answer.losses;
  const auto for_each_wanted = [&](auto visit) {
    for (std::size_t block = 0, row = 0; block < block_count; ++block) {
      if (losses.wanted[block]) visit(equations_[row]);
      if (losses.missing[block]) ++row;
    }
  };

  answer.source_count = 0;
  for (std::size_t block = 0; block < block_count; ++block) {
    if (losses.missing[block]) continue;
    bool needed = false;
    for_each_wanted([&](const Equation& equation) { needed |= equation[block] != 0; });
    // ISA-L must have a source, even for a block that is always zero.
    if (needed || answer.source_count == 0) {
      answer.sources[answer.source_count] = static_cast<std::uint8_t>(block);
    }
    if (needed) ++answer.source_count;
  }
  answer.source_count = std::max<std::size_t>(answer.source_count, 1);

  std::size_t filled = 0;
  for_each_wanted([&](const Equation& equation) {
    for (std::size_t source = 0; source < answer.source_count; ++source) {
      answer.coefficients[filled++] = equation[answer.sources[source]];
    }
  });
}

}  // namespace headrace::erasure
