#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "headrace/net/rx_queue.hpp"

namespace headrace::bench::remote {

/// The packets that a far end makes: a byte that counts, and noise that follows from it.
class Pattern final : public net::PacketWriter {
 public:
  explicit Pattern(std::size_t packet_bytes);

  std::size_t packet_bytes() const noexcept override { return packet_bytes_; }
  void write_header(std::uint64_t /*index*/, std::byte* /*packet*/) const noexcept override {}
  void write_payload(std::uint64_t index, std::byte* packet) const noexcept override;

  /// Whether `packet` is number `index`, or with no index any one of the pattern's.
  bool matches(std::span<const std::byte> packet, std::uint64_t index) const noexcept;
  bool matches(std::span<const std::byte> packet) const noexcept;

 private:
  std::span<const std::byte> body(std::uint64_t index) const noexcept;

  std::size_t packet_bytes_;
  std::vector<std::byte> noise_;
};

/// A hash by which two ends compare bytes. Zeros at the end do not count, since `tcp://` pads.
std::uint64_t digest(std::span<const std::byte> bytes) noexcept;

}  // namespace headrace::bench::remote
