#pragma once

#include <optional>

#include "control_frame.hpp"
#include "igmp.hpp"
#include "net/raw/flow.hpp"

namespace headrace::dpdk {

/// What the kernel would say for a port: ARP for its receiver's and its sender's addresses, and
/// IGMP for its group. IPv4 with no VLAN tag only. It neither allocates nor reads a clock.
class Station {
 public:
  Station(const MacAddress& mac, Transmit transmit) noexcept
      : mac_(mac), transmit_(std::move(transmit)) {}

  /// Whether a frame is ARP or IGMP, and so for `hear()`.
  static bool concerns(Segment frame) noexcept;
  void hear(Segment frame, Clock::time_point now) noexcept;

  void start_receiving(const net::raw::Flow& flow, int igmp_version,
                       Clock::time_point now) noexcept;
  void stop_receiving(Clock::time_point now) noexcept;
  /// Says again who is here, as a switch needs when the link has come up.
  void announce(Clock::time_point now) noexcept;

  /// Asks for the Ethernet address of `next_hop`, if there is one, until it has been heard.
  void start_sending(const IpAddress& address, const std::optional<IpAddress>& next_hop,
                     Clock::time_point now) noexcept;
  void stop_sending() noexcept;
  const std::optional<MacAddress>& next_hop_mac() const noexcept { return next_hop_mac_; }

  /// When `send_due()` next has something to send.
  Clock::time_point next_due() const noexcept;
  void send_due(Clock::time_point now) noexcept;

 private:
  void hear_arp(Segment frame) noexcept;
  void ask(const IpAddress& from, const IpAddress& target) const noexcept;

  MacAddress mac_;
  Transmit transmit_;
  std::optional<IpAddress> receiver_;
  Clock::time_point second_announcement_ = Clock::time_point::max();
  std::optional<Membership> membership_;
  std::optional<IpAddress> sender_;
  std::optional<IpAddress> next_hop_;
  std::optional<MacAddress> next_hop_mac_;
  Clock::time_point next_question_ = Clock::time_point::max();
};

}  // namespace headrace::dpdk
