#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "net/raw/address.hpp"
#include "net/raw/checksum.hpp"
#include "net/raw/wire.hpp"

namespace headrace::net::raw {

/// The Ethernet, IP and UDP headers of one sender's datagrams, which are never fragmented.
class HeaderTemplate {
 public:
  struct Fields {
    MacAddress from_mac{};
    MacAddress to_mac{};
    Endpoint from;  ///< Of the same version of IP as `to`.
    Endpoint to;
    std::uint8_t ttl = 64;
    bool checksum = true;  ///< Whether UDP's is computed, as IPv6 requires.
  };

  explicit HeaderTemplate(const Fields& fields) noexcept;

  /// 42 over IPv4, and 62 over IPv6.
  std::size_t size_bytes() const noexcept { return ipv4_ ? ipv4_bytes : ipv6_bytes; }

  /// Writes `size_bytes()` at `frame`. The payload must fit a datagram, and may lie anywhere else.
  void write(std::byte* frame, Segment payload) const noexcept {
    const std::size_t udp_bytes = udp_header_bytes + payload.size();
    const std::uint16_t udp_length = htons(static_cast<std::uint16_t>(udp_bytes));
    std::byte* const ip = frame + ethernet_header_bytes;
    if (ipv4_) {
      std::memcpy(frame, bytes_.data(), ipv4_bytes);
      const std::uint16_t length = htons(static_cast<std::uint16_t>(ipv4_header_bytes + udp_bytes));
      store(ip + 2, length);
      // Unlike UDP's, this checksum is never 0xFFFF.
      store(ip + 10, complement(ip_sum_ + length) % 0xFFFF);
    } else {
      std::memcpy(frame, bytes_.data(), ipv6_bytes);
      store(ip + 4, udp_length);
    }
    std::byte* const udp = frame + size_bytes() - udp_header_bytes;
    store(udp + 4, udp_length);
    // The length is in the pseudo-header too.
    if (checksum_) store(udp + 6, complement(udp_sum_ + 2U * udp_length + sum_words(payload)));
  }

 private:
  static constexpr auto ipv4_bytes = ethernet_header_bytes + ipv4_header_bytes + udp_header_bytes;
  static constexpr auto ipv6_bytes = ethernet_header_bytes + ipv6_header_bytes + udp_header_bytes;

  static void store(std::byte* to, std::uint16_t word) noexcept {
    std::memcpy(to, &word, sizeof word);
  }

  bool ipv4_;
  bool checksum_;
  // All three lack the lengths and the checksums.
  std::array<std::byte, ipv6_bytes> bytes_{};
  std::uint64_t ip_sum_ = 0;
  std::uint64_t udp_sum_ = 0;
};

}  // namespace headrace::net::raw
