#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>

#include "net/raw/address.hpp"
#include "net/raw/checksum.hpp"

namespace headrace::dpdk {

using net::Segment;
using net::raw::IpAddress;
using net::raw::MacAddress;

/// Puts a frame on the wire if there is room. ARP and IGMP both repeat what matters.
using Transmit = std::function<void(Segment)>;

/// An ARP or IGMP frame, written field by field. Each fits Ethernet's shortest frame.
class ControlFrame {
 public:
  static constexpr std::size_t size_bytes = 60;

  ControlFrame(const MacAddress& to, const MacAddress& from, std::uint16_t ethertype) noexcept {
    mac(to).mac(from).word(ethertype);
  }

  ControlFrame& byte(unsigned value) noexcept {
    bytes_[written_++] = static_cast<std::byte>(value);
    return *this;
  }
  ControlFrame& word(unsigned value) noexcept { return byte(value >> 8).byte(value); }
  ControlFrame& mac(const MacAddress& address) noexcept { return append(address); }
  ControlFrame& ipv4(const IpAddress& address) noexcept {
    return append(std::span{address}.subspan(net::raw::ipv4_offset));
  }

  /// Sets the word at `field` to the checksum of all that was written from `first` on.
  void checksum(std::size_t first, std::size_t field) noexcept {
    const std::uint16_t sum =
        net::raw::complement(net::raw::sum_words(bytes().subspan(first, written_ - first)));
    std::memcpy(&bytes_[field], &sum, sizeof sum);
  }

  Segment bytes() const noexcept { return bytes_; }

 private:
  ControlFrame& append(std::span<const std::uint8_t> values) noexcept {
    for (const std::uint8_t value : values) byte(value);
    return *this;
  }

  std::array<std::byte, size_bytes> bytes_{};
  std::size_t written_ = 0;
};

/// The address at `offset`, which the caller has checked against the size of `frame`.
inline IpAddress load_ipv4(Segment frame, std::size_t offset) noexcept {
  IpAddress address = net::raw::ipv4_prefix;
  std::memcpy(&address[net::raw::ipv4_offset], &frame[offset], 4);
  return address;
}

}  // namespace headrace::dpdk
