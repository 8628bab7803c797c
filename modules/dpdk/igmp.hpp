#pragma once

#include <optional>

#include "control_frame.hpp"
#include "headrace/core/engine.hpp"

namespace headrace::dpdk {

/// A host's membership of one IPv4 group: IGMPv3 (RFC 3376), or the version of an older querier.
class Membership {
 public:
  struct Fields {
    MacAddress mac{};
    IpAddress address = net::raw::ipv4_prefix;  ///< Ours, or 0.0.0.0.
    IpAddress group{};
    std::optional<IpAddress> source;
    int version = 3;  ///< The newest to speak.
  };

  /// 224.0.0.1, where general queries go.
  static constexpr IpAddress all_hosts{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 224, 0, 0, 1};

  explicit Membership(const Fields& fields) noexcept : fields_(fields) {}

  /// The first report is due at once.
  void join(Clock::time_point now) noexcept;
  void leave(Clock::time_point now, const Transmit& transmit) noexcept;

  /// Takes any IPv4 frame of IGMP, or the front of one.
  void hear(Segment frame, Clock::time_point now) noexcept;

  Clock::time_point next_report() const noexcept { return due_; }
  void report_if_due(Clock::time_point now, const Transmit& transmit) noexcept;

 private:
  enum class News : std::uint8_t { joined, still_here, left };

  int version(Clock::time_point now) const noexcept;
  Clock::duration random_delay(Clock::duration limit) noexcept;
  ControlFrame report(News news, int version) const noexcept;
  ControlFrame start_frame(const IpAddress& to, std::size_t igmp_bytes) const noexcept;

  Fields fields_;
  Clock::time_point due_ = Clock::time_point::max();
  int joins_to_send_ = 0;
  Clock::time_point version_1_until_;
  Clock::time_point version_2_until_;
  std::uint64_t draws_ = 0;
};

}  // namespace headrace::dpdk
