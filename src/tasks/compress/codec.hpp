#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "headrace/core/error.hpp"

namespace headrace::compress {

using Input = std::span<const std::byte>;
using Output = std::span<std::byte>;

/// The bytes that a codec wrote, or why it failed.
struct Written {
  Written(std::size_t count) noexcept : bytes(count) {}
  Written(Status failure) noexcept : status(failure) {}

  explicit operator bool() const noexcept { return status == Status::ok; }

  Status status = Status::ok;
  std::size_t bytes = 0;
};

/// Owns an object of a C library.
template <typename Object, auto Free>
struct Owned : std::unique_ptr<Object, void (*)(Object*)> {
  /// Throws SetupError if `object` is null.
  explicit Owned(Object* object)
      : std::unique_ptr<Object, void (*)(Object*)>(object, [](Object* owned) { Free(owned); }) {
    if (object == nullptr) {
      throw SetupError("cannot set up a codec: out of memory; use fewer worker threads");
    }
  }
};

inline int checked_level(std::string_view name, int level, int lowest, int highest) {
  if (level < lowest || level > highest) {
    throw SetupError(fmt::format("cannot compress with {} {}: no such level; choose {} to {}", name,
                                 level, lowest, highest));
  }
  return level;
}

/// Requires at most 8 bytes.
inline std::uint64_t little_endian(Input bytes) noexcept {
  std::uint64_t value = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    value |= std::to_integer<std::uint64_t>(bytes[at]) << (8 * at);
  }
  return value;
}

/// LZ4 and zstd share these magic numbers, for frames that hold no content.
constexpr bool is_skippable_frame(std::uint64_t magic) noexcept { return magic >> 4 == 0x184D2A5; }

/// Calls `decode_one(source, rest_of_destination)`, which takes a frame off the front of `source`,
/// once and then until the source is used up.
template <typename DecodeOne>
Written decode_frames(Input source, Output destination, DecodeOne decode_one) noexcept {
  std::size_t total_bytes = 0;
  do {
    const Written frame = decode_one(source, destination.subspan(total_bytes));
    if (!frame) return frame;
    total_bytes += frame.bytes;
  } while (!source.empty());
  return total_bytes;
}

}  // namespace headrace::compress
