#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "core/arithmetic.hpp"
#include "headrace/core/error.hpp"
#include "headrace/net/packet.hpp"

namespace headrace::net::file {

/// The longest record that is buffered whole: four times the longest frame that tcpdump keeps.
inline constexpr std::size_t max_record_bytes = detail::mib;

/// What a capture holds of one link-layer frame.
struct Frame {
  Segment bytes;
  std::uint32_t wire_bytes = 0;
  std::uint16_t link_type = 0;
  std::chrono::nanoseconds arrival{0};  ///< Zero where the record has no time.
};

/// How far a parser has come.
struct Position {
  std::uint64_t record_offset = 0;  ///< Where the first record that is not yet read whole starts.
  const char* damage = nullptr;     ///< What is wrong with that record.

  Status damaged(const char* why) noexcept {
    damage = why;
    return Status::io_failed;
  }
};

}  // namespace headrace::net::file
