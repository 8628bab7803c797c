#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "headrace/compute/samples.hpp"

namespace headrace {

enum class ByteOrder : std::uint8_t { big, little };

/// An unsigned integer in a packet: `bytes` bytes at `offset`, shifted right and cut to `bits`.
struct Field {
  std::size_t offset = 0;
  unsigned bytes = 0;  ///< 1 to 8.
  ByteOrder order = ByteOrder::big;
  unsigned shift = 0;
  std::optional<unsigned> bits = {};  ///< All that the shift leaves, if absent.

  std::size_t end() const noexcept { return offset + bytes; }
  unsigned width() const noexcept { return bits.value_or(8 * bytes - shift); }
  std::uint64_t max_value() const noexcept { return ~std::uint64_t{0} >> (64 - width()); }
};

/// Where a packet keeps its counter and its samples. docs/layouts.md describes each part.
struct Layout {
  struct Outer {
    Field field;
    std::uint64_t step = 1;
  };
  struct Counter {
    Field field;
    std::uint64_t step = 1;
    std::optional<std::uint64_t> modulus = {};  ///< 2^bits, if absent.
    std::optional<Outer> outer = {};
  };
  struct Payload {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    SampleType samples = SampleType::raw;
    std::size_t channels = 1;
  };
  struct Match {
    Field field;
    std::uint64_t equals = 0;
  };
  enum class Address : std::uint8_t { sender, destination };
  struct Signal {
    std::optional<double> sample_rate_hz = {};
    std::optional<double> center_hz = {};
  };

  std::optional<Counter> counter = {};  ///< Arrival order, if absent.
  Payload payload;
  std::vector<Match> matches = {};
  std::optional<std::variant<Field, Address>> source = {};
  Signal signal = {};
  std::optional<std::size_t> frame_bytes = {};

  /// The shortest packet that holds every field and the payload.
  std::size_t packet_bytes() const noexcept;

  /// Throws SetupError, naming the part at fault, unless a receiver or sender can use the layout.
  void validate() const;
};

/// Reads a preset by its name, or a TOML file by its path. Throws SetupError.
Layout load_layout(std::string_view preset_or_path);

/// Reads TOML text. Errors name `origin` and the line. Throws SetupError.
Layout parse_layout(std::string_view toml, std::string_view origin = "layout");

}  // namespace headrace
