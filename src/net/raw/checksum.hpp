#pragma once

#include <netinet/in.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/arithmetic.hpp"
#include "headrace/net/packet.hpp"
#include "net/file/bytes.hpp"

// The Internet checksum of RFC 1071. It is the same in either byte order, so sums are kept in the
// machine's own and stored as they are.
namespace headrace::net::raw {

/// Equals, modulo 0xFFFF, the sum of the 16-bit words.
inline std::uint64_t sum_words(Segment bytes) noexcept {
  std::uint64_t sum = 0;
  const std::size_t whole_bytes = detail::round_down(bytes.size(), 4);
  for (std::size_t offset = 0; offset < whole_bytes; offset += 4) {
    sum += file::load<std::uint32_t>(bytes, offset, std::endian::native);
  }
  if (whole_bytes == bytes.size()) return sum;
  std::uint32_t tail = 0;
  std::memcpy(&tail, &bytes[whole_bytes], bytes.size() - whole_bytes);
  return sum + tail;
}

/// What a header's checksum field holds for a sum. Never 0, which UDP reads as no checksum.
constexpr std::uint16_t complement(std::uint64_t sum) noexcept {
  return static_cast<std::uint16_t>(0xFFFF - sum % 0xFFFF);
}

/// Whether words that include their checksum are as they were sent.
constexpr bool adds_up(std::uint64_t sum) noexcept { return sum % 0xFFFF == 0; }

/// The sum of UDP's pseudo-header. The 0xFFFF of a mapped IPv4 address adds nothing, so it serves
/// both versions of IP.
inline std::uint64_t sum_pseudo_header(std::span<const std::uint8_t, 16> sender,
                                       std::span<const std::uint8_t, 16> destination,
                                       std::size_t udp_bytes) noexcept {
  return sum_words(std::as_bytes(sender)) + sum_words(std::as_bytes(destination)) +
         htons(IPPROTO_UDP) + htons(static_cast<std::uint16_t>(udp_bytes));
}

}  // namespace headrace::net::raw
