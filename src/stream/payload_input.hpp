#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/system.hpp"
#include "headrace/core/context.hpp"

namespace headrace::detail {

/// Cuts a file, a pipe or standard input (`-`) into payloads, without waiting for a writer. A last
/// part payload is padded with zeros.
class PayloadInput final : public Context {
 public:
  /// Keeps the `history` payloads up to the latest one asked for. With `repeat`, a file starts over
  /// at its end. Throws SetupError.
  PayloadInput(Engine& engine, const std::string& path, std::size_t payload_bytes,
               std::size_t history, bool repeat);

  /// Whether `count` payloads have been read, or the input has ended. If not, the engine wakes when
  /// there is more. Throws Error, or SetupError for an input that ends with nothing.
  bool read_until(std::uint64_t count);

  /// Requires an index within the history.
  std::span<const std::byte> payload(std::uint64_t index) const noexcept {
    return std::span{ring_}.subspan(index * payload_bytes_ % ring_.size(), payload_bytes_);
  }

  std::uint64_t payloads() const noexcept { return read_bytes_ / payload_bytes_; }
  bool ended() const noexcept { return ended_; }
  /// The zeros in the last payload, and its index, once that has been read.
  std::size_t padding_bytes() const noexcept { return padding_bytes_; }
  std::uint64_t padded_index() const noexcept { return padded_index_; }

  /// For messages.
  const std::string& name() const noexcept { return name_; }
  /// Whether writing to `path` (`-` for standard output) would write to this input.
  bool is_at(const std::string& path) const noexcept;

 private:
  std::size_t progress() override { return 0; }
  Clock::time_point prepare_to_sleep() noexcept override;

  bool read_some(std::uint64_t limit_bytes);
  void reach_end();

  std::string name_;
  Descriptor descriptor_;
  struct stat status_{};
  std::optional<off_t> repeat_from_;
  std::size_t payload_bytes_;
  std::size_t history_;
  std::vector<std::byte> ring_;  // The history, and room to read ahead.
  std::uint64_t read_bytes_ = 0;
  std::uint64_t lap_start_bytes_ = 0;
  std::size_t padding_bytes_ = 0;
  std::uint64_t padded_index_ = 0;
  bool ended_ = false;
  bool awaited_ = false;
};

}  // namespace headrace::detail
