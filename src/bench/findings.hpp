#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/value.hpp"

namespace headrace::bench {

/// What steps have to say of one point, over all its threads and repeats.
struct Findings {
  /// Records a check that could have failed. One failure makes the point unverified, and the exit
  /// status 3.
  void pass() noexcept { verified = verified.value_or(true); }
  void fail(const std::string& what_was_wrong) {
    if (verified.value_or(true)) first_failure = what_was_wrong;
    verified = false;
  }

  std::optional<bool> verified;  ///< Empty while nothing has been checked.
  std::string first_failure;

  // Each name becomes a key of the point's entry in `results`.
  std::map<std::string, std::uint64_t> counts;  ///< To add to: `counts["drops"] += drops`.
  NamedValues figures;                          ///< To set.

  /// Sentences, printed and stored. One that is repeated is shown once.
  std::vector<std::string> notes;
};

}  // namespace headrace::bench
