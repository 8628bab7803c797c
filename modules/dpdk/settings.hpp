#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "headrace/core/engine.hpp"
#include "headrace/core/region.hpp"
#include "net/raw/flow.hpp"

// What a URI asks for, as far as it can be checked with no port.
namespace headrace::dpdk {

inline constexpr std::size_t standard_mtu = 1500;
/// What a frame may have beyond its MTU: Ethernet's header, two VLAN tags and the CRC.
inline constexpr std::size_t frame_overhead_bytes = 26;
/// The most buffers that one packet may take.
inline constexpr std::size_t max_segments = 9;

struct PortName {
  std::string port;  ///< May be empty beside `vdev`.
  std::optional<std::string> vdev;
  std::optional<std::string> eal;
};

/// How a port is set up. A port that only sends has one small receive queue, for ARP.
struct PortSettings {
  std::size_t mtu = standard_mtu;
  std::size_t queues = 1;
  std::size_t descriptors = 128;
  std::size_t pool_bytes = 0;
  /// Without it, a buffer holds the largest frame.
  std::optional<std::size_t> buffer_bytes = {};
  std::optional<MemoryKind> split = {};
  std::size_t split_offset = 0;  ///< From the start of the frame.
  bool interrupts = false;
};

struct RxSettings {
  PortSettings port;
  net::raw::Flow flow;
  /// Without it, where the port has it.
  std::optional<bool> steer;
  /// Without it, as the port has it.
  std::optional<bool> pause;
  int igmp_version = 3;
  bool sleep = true;
  Clock::duration wait;
};

struct TxSettings {
  net::raw::Route route;
  /// Whose Ethernet address to ask for, unless the route has one.
  std::optional<net::raw::IpAddress> next_hop;
  std::size_t packet_bytes = 0;
  std::size_t mtu = standard_mtu;
  std::optional<bool> pause;
  Clock::duration wait;
};

}  // namespace headrace::dpdk
