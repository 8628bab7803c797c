#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "bench/step.hpp"

namespace headrace::bench {

/// What a step that encodes or decodes knows of its format. None of this is timed.
class Coding {
 public:
  virtual ~Coding() = default;

  virtual bool decodes() const noexcept = 0;
  /// The step that writes the format: the same for an encoder and its decoder.
  virtual std::string_view encoder() const noexcept = 0;

  /// The most that `plain_bytes` become.
  virtual std::size_t encoded_bytes(std::size_t plain_bytes) const noexcept = 0;
  /// Makes an input for job number `job` of a pool.
  virtual Bytes encode(std::size_t job, ByteView plain) const = 0;

  /// Whether a user's file is in the format already. If so, `decoded_bytes()` is asked of each job,
  /// and throws SetupError unless it decodes to at most `most_bytes`.
  virtual bool files_are_encoded() const noexcept { return false; }
  virtual std::size_t decoded_bytes(ByteView encoded, std::size_t /*most_bytes*/) const {
    return encoded.size();
  }
};

}  // namespace headrace::bench
