#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tasks/erasure/access.hpp"

namespace headrace::erasure {

/// Which blocks of a code are missing, and which of those are to be rebuilt.
struct Losses {
  std::bitset<max_blocks> missing;
  std::bitset<max_blocks> wanted;

  bool operator==(const Losses&) const = default;
};

/// Works out how to rebuild missing blocks, and remembers its latest answers. It never allocates,
/// and is too large for a stack.
class Solver {
 public:
  /// Valid until the next call of `solve()`.
  struct Solution {
    std::span<const std::uint8_t> sources;  ///< The blocks to read. Empty if there is no solution.
    std::uint8_t* tables = nullptr;         ///< A row for each wanted block, by rising index.
  };

  /// Requires no more missing blocks than the code has redundancy blocks.
  Solution solve(const Code& code, const Losses& losses) noexcept;

 private:
  static constexpr std::size_t remembered = 16;
  static constexpr std::size_t max_coefficients = (max_blocks / 2) * (max_blocks - max_blocks / 2);

  using Equation = std::array<std::uint8_t, max_blocks>;

  struct Answer {
    std::uint64_t code_serial = 0;
    Losses losses;
    std::size_t source_count = 0;
    std::array<std::uint8_t, max_blocks> sources{};
    std::array<std::uint8_t, max_coefficients> coefficients{};
  };

  bool eliminate(const Code& code, const Losses& losses) noexcept;
  void read_off(std::size_t block_count, Answer& answer) const noexcept;

  std::array<Equation, max_blocks> equations_{};
  std::array<Answer, remembered> answers_;
  std::size_t oldest_ = 0;
  Answer* current_ = answers_.data();  // The one that `tables_` is made from.
  alignas(64) std::array<std::uint8_t, table_bytes * max_coefficients> tables_{};
};

}  // namespace headrace::erasure
