#include "igmp.hpp"

#include "core/arithmetic.hpp"
#include "net/raw/wire.hpp"

namespace headrace::dpdk {
namespace {

using namespace std::chrono_literals;
using net::file::load;

constexpr std::size_t ip_offset = net::raw::ethernet_header_bytes;
constexpr std::size_t ip_bytes = net::raw::ipv4_header_bytes + 4;  // With Router Alert.
constexpr std::size_t igmp_offset = ip_offset + ip_bytes;
constexpr std::size_t old_message_bytes = 8;
constexpr std::size_t least_v3_query_bytes = 12;

constexpr std::uint8_t query = 0x11;
constexpr std::uint8_t v1_report = 0x12;
constexpr std::uint8_t v2_report = 0x16;
constexpr std::uint8_t v2_leave = 0x17;
constexpr std::uint8_t v3_report = 0x22;

// The types of a group record: RFC 3376, section 4.2.12.
constexpr std::uint8_t is_include = 1;
constexpr std::uint8_t is_exclude = 2;
constexpr std::uint8_t to_include = 3;
constexpr std::uint8_t to_exclude = 4;
constexpr std::uint8_t allow_sources = 5;
constexpr std::uint8_t block_sources = 6;

// The defaults of its section 8.
constexpr int robustness = 2;
constexpr auto repeat_interval = 1s;
constexpr auto older_querier_timeout = 260s;

constexpr IpAddress link_group(std::uint8_t last) noexcept {
  IpAddress group = Membership::all_hosts;
  group.back() = last;
  return group;
}

}  // namespace

void Membership::join(Clock::time_point now) noexcept {
  joins_to_send_ = robustness;
  due_ = now;
}

void Membership::leave(Clock::time_point now, const Transmit& transmit) noexcept {
  if (version(now) == 1) return;
  for (int copy = 0; copy < robustness; ++copy) transmit(report(News::left, version(now)).bytes());
}

void Membership::hear(Segment frame, Clock::time_point now) noexcept {
  const std::size_t start =
      ip_offset + std::size_t{4} * (load<std::uint8_t>(frame, ip_offset) & 15);
  const std::size_t end = ip_offset + load<std::uint16_t>(frame, ip_offset + 2);
  if (start < ip_offset + net::raw::ipv4_header_bytes || end < start + old_message_bytes ||
      frame.size() < start + 2 || load<std::uint8_t>(frame, start) != query) {
    return;
  }
  // Buffer split may leave only the front in host memory. To answer too often does no harm.
  if (frame.size() >= end) {
    if (!net::raw::adds_up(net::raw::sum_words(frame.subspan(start, end - start)))) return;
    const IpAddress group = load_ipv4(frame, start + 4);
    if (group != net::raw::ipv4_prefix && group != fields_.group) return;
  }
  const auto tenths = load<std::uint8_t>(frame, start + 1);
  const bool old = end - start == old_message_bytes;
  if (!old && end - start < least_v3_query_bytes) return;
  if (old) (tenths == 0 ? version_1_until_ : version_2_until_) = now + older_querier_timeout;
  due_ = std::min(due_, now + random_delay(std::min<Clock::duration>(tenths * 100ms, 1s) / 2));
}

void Membership::report_if_due(Clock::time_point now, const Transmit& transmit) noexcept {
  if (now < due_) return;
  transmit(report(joins_to_send_ != 0 ? News::joined : News::still_here, version(now)).bytes());
  joins_to_send_ = std::max(joins_to_send_ - 1, 0);
  due_ = joins_to_send_ != 0 ? now + random_delay(repeat_interval) : Clock::time_point::max();
}

int Membership::version(Clock::time_point now) const noexcept {
  if (now < version_1_until_) return 1;
  return now < version_2_until_ ? 2 : fields_.version;
}

// Seeded by the Ethernet address, so that hosts do not answer all at once.
Clock::duration Membership::random_delay(Clock::duration limit) noexcept {
  std::uint64_t seed = 0;
  std::memcpy(&seed, fields_.mac.data(), fields_.mac.size());
  return limit * static_cast<int>(detail::splitmix64(seed, draws_++) % 1024) / 1024;
}

ControlFrame Membership::report(News news, int version) const noexcept {
  if (version < 3) {
    const bool left = news == News::left;
    ControlFrame frame = start_frame(left ? link_group(2) : fields_.group, old_message_bytes);
    const std::uint8_t present = version == 1 ? v1_report : v2_report;
    frame.byte(left ? v2_leave : present).byte(0).word(0).ipv4(fields_.group);
    frame.checksum(igmp_offset, igmp_offset + 2);
    return frame;
  }
  constexpr std::array any_source{to_exclude, is_exclude, to_include};
  constexpr std::array one_source{allow_sources, is_include, block_sources};
  const unsigned sources = fields_.source ? 1 : 0;
  ControlFrame frame = start_frame(link_group(22), 16 + 4 * sources);
  frame.byte(v3_report).byte(0).word(0).word(0).word(1);
  frame.byte((fields_.source ? one_source : any_source)[static_cast<std::size_t>(news)]);
  frame.byte(0).word(sources).ipv4(fields_.group);
  if (fields_.source) frame.ipv4(*fields_.source);
  frame.checksum(igmp_offset, igmp_offset + 2);
  return frame;
}

ControlFrame Membership::start_frame(const IpAddress& to, std::size_t igmp_bytes) const noexcept {
  constexpr unsigned network_control = 0xC0;
  constexpr unsigned dont_fragment = 0x4000;
  constexpr unsigned router_alert = 0x9404;
  ControlFrame frame{net::raw::multicast_mac(to), fields_.mac, net::raw::ipv4_ethertype};
  frame.byte(0x40 | ip_bytes / 4).byte(network_control);
  frame.word(static_cast<unsigned>(ip_bytes + igmp_bytes)).word(0).word(dont_fragment);
  frame.byte(1).byte(IPPROTO_IGMP).word(0).ipv4(fields_.address).ipv4(to);
  frame.word(router_alert).word(0).checksum(ip_offset, ip_offset + 10);
  return frame;
}

}  // namespace headrace::dpdk
