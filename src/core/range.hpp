#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string_view>

#include "headrace/core/error.hpp"

namespace headrace::detail {

/// Throws SetupError, which names the value as `what`.
inline void require_range(std::string_view what, std::uint64_t value, std::uint64_t least,
                          std::uint64_t most) {
  if (value < least || value > most) {
    throw SetupError(fmt::format("{} cannot be {}; choose {} to {}", what, value, least, most));
  }
}

}  // namespace headrace::detail
