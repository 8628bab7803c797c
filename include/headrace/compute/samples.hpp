#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace headrace {

/// How samples lie on the wire. A `c` marks complex ones, I before Q. Every type but `raw` becomes
/// float32 or complex64 with its value kept, unscaled (`cu8` less 127.5).
enum class SampleType : std::uint8_t {
  raw,
  u8,
  i8,
  u16be,
  u16le,
  i16be,
  i16le,
  i24be,
  u32le,
  f32le,
  cu8,
  ci8,
  ci16be,
  ci16le,
  cf32le,
};

struct SampleInfo {
  SampleType type;
  std::string_view name;
  std::size_t component_bytes;  ///< On the wire. A complex sample has two components.
  bool complex;
  bool floating;

  constexpr std::size_t components() const noexcept { return complex ? 2 : 1; }
  constexpr std::size_t wire_bytes() const noexcept { return components() * component_bytes; }
  /// Whether conversion leaves the bytes as they are.
  constexpr bool verbatim() const noexcept { return floating || type == SampleType::raw; }
  /// The size of `payload_bytes` once converted.
  constexpr std::size_t converted_bytes(std::size_t payload_bytes) const noexcept {
    return verbatim() ? payload_bytes : payload_bytes / component_bytes * sizeof(float);
  }
};

/// Every sample type, in the order of the enumerators.
constexpr auto sample_types() noexcept {
  return std::to_array<SampleInfo>({
      {SampleType::raw, "raw", 1, false, false},
      {SampleType::u8, "u8", 1, false, false},
      {SampleType::i8, "i8", 1, false, false},
      {SampleType::u16be, "u16be", 2, false, false},
      {SampleType::u16le, "u16le", 2, false, false},
      {SampleType::i16be, "i16be", 2, false, false},
      {SampleType::i16le, "i16le", 2, false, false},
      {SampleType::i24be, "i24be", 3, false, false},
      {SampleType::u32le, "u32le", 4, false, false},
      {SampleType::f32le, "f32le", 4, false, true},
      {SampleType::cu8, "cu8", 1, true, false},
      {SampleType::ci8, "ci8", 1, true, false},
      {SampleType::ci16be, "ci16be", 2, true, false},
      {SampleType::ci16le, "ci16le", 2, true, false},
      {SampleType::cf32le, "cf32le", 4, true, true},
  });
}

constexpr SampleInfo describe(SampleType type) noexcept {
  return sample_types()[static_cast<std::size_t>(type)];
}

}  // namespace headrace
