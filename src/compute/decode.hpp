#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "headrace/compute/samples.hpp"

namespace headrace::compute {

static_assert(std::endian::native == std::endian::little, "placement assumes a little-endian host");

/// What is taken from each component of `cu8`.
inline constexpr float cu8_zero = 127.5F;

/// The value of one component of an integer type. Given a constant `type`, it is a few
/// instructions.
inline float decode_component(SampleType type, const std::byte* wire) noexcept {
  const auto at = [wire](std::size_t index) { return std::to_integer<std::uint32_t>(wire[index]); };
  switch (type) {
    case SampleType::cu8:
      return static_cast<float>(at(0)) - cu8_zero;
    case SampleType::i8:
    case SampleType::ci8:
      return static_cast<std::int8_t>(at(0));
    case SampleType::u16be:
      return static_cast<std::uint16_t>(at(0) << 8 | at(1));
    case SampleType::u16le:
      return static_cast<std::uint16_t>(at(1) << 8 | at(0));
    case SampleType::i16be:
    case SampleType::ci16be:
      return static_cast<std::int16_t>(at(0) << 8 | at(1));
    case SampleType::i16le:
    case SampleType::ci16le:
      return static_cast<std::int16_t>(at(1) << 8 | at(0));
    case SampleType::i24be:
      return static_cast<float>(static_cast<std::int32_t>(at(0) << 24 | at(1) << 16 | at(2) << 8) >>
                                8);
    case SampleType::u32le:
      return static_cast<float>(at(3) << 24 | at(2) << 16 | at(1) << 8 | at(0));
    default:
      return static_cast<float>(at(0));
  }
}

}  // namespace headrace::compute
