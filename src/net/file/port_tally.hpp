#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "headrace/net/packet.hpp"

namespace headrace::net::file {

/// How many datagrams went to each UDP port, and how long they were.
class PortTally {
 public:
  void add(const Packet& datagram) noexcept {
    Entry& entry = entries_[datagram.destination.port];
    const auto bytes = static_cast<std::uint16_t>(datagram.wire_bytes);
    entry.least_bytes = entry.datagrams++ == 0 ? bytes : std::min(entry.least_bytes, bytes);
    entry.most_bytes = std::max(entry.most_bytes, bytes);
  }

  void clear() noexcept { std::ranges::fill(entries_, Entry{}); }

  /// Those with any datagram.
  std::vector<std::uint16_t> ports() const;

  /// "5000 (12 datagrams of 64 to 1400 bytes), ...", for the busiest few of `ports`.
  std::string describe(std::vector<std::uint16_t> ports) const;

 private:
  struct Entry {
    std::uint64_t datagrams = 0;
    std::uint16_t least_bytes = 0;
    std::uint16_t most_bytes = 0;
  };

  std::vector<Entry> entries_ = std::vector<Entry>(65536);
};

}  // namespace headrace::net::file
