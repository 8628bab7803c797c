#pragma once

#include "headrace/tasks/erasure.hpp"

namespace headrace::erasure {

/// What `ec_init_tables()` makes of each coefficient.
inline constexpr std::size_t table_bytes = 32;

struct CodeAccess {
  /// ISA-L only reads them, but does not take them as const.
  static std::uint8_t* tables(const Code& code) noexcept {
    return const_cast<std::uint8_t*>(code.tables_.data());
  }

  /// Never 0, and shared only by copies. An address would not do, since a later code may reuse it.
  static std::uint64_t serial(const Code& code) noexcept { return code.serial_; }
};

}  // namespace headrace::erasure
