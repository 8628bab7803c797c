#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "headrace/net/packet.hpp"

namespace headrace::net::file {

/// The integer at `offset`, which the caller has checked against the size of `bytes`.
template <typename Integer>
Integer load(Segment bytes, std::size_t offset, std::endian order = std::endian::big) noexcept {
  Integer value;
  std::memcpy(&value, bytes.subspan(offset, sizeof value).data(), sizeof value);
  if (order == std::endian::native) return value;
  if constexpr (sizeof value == 2) return __builtin_bswap16(value);
  if constexpr (sizeof value == 4) return __builtin_bswap32(value);
  if constexpr (sizeof value == 8) return __builtin_bswap64(value);
  return value;
}

}  // namespace headrace::net::file
