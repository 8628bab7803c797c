#include "station.hpp"

#include "net/raw/wire.hpp"

namespace headrace::dpdk {
namespace {

using namespace std::chrono_literals;
using net::file::load;
using net::raw::ethernet_header_bytes;

// ARP for IPv4 over Ethernet: RFC 826.
constexpr std::uint16_t arp_ethertype = 0x0806;
constexpr std::uint32_t ethernet_and_ipv4 = 0x0001'0800;
constexpr std::uint16_t address_lengths = 0x0604;
constexpr std::uint16_t request = 1;
constexpr std::uint16_t reply = 2;
constexpr std::size_t arp_bytes = 28;

constexpr MacAddress everyone{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
constexpr auto question_interval = 500ms;

ControlFrame start_arp(const MacAddress& to, const MacAddress& from, std::uint16_t operation) {
  ControlFrame frame{to, from, arp_ethertype};
  frame.word(ethernet_and_ipv4 >> 16).word(ethernet_and_ipv4).word(address_lengths);
  return frame.word(operation).mac(from);
}

std::uint16_t ethertype(Segment frame) noexcept {
  return load<std::uint16_t>(frame, ethernet_header_bytes - 2);
}

}  // namespace

bool Station::concerns(Segment frame) noexcept {
  if (frame.size() < ethernet_header_bytes + arp_bytes) return false;
  return ethertype(frame) == arp_ethertype ||
         (ethertype(frame) == net::raw::ipv4_ethertype &&
          load<std::uint8_t>(frame, ethernet_header_bytes + 9) == IPPROTO_IGMP);
}

void Station::hear(Segment frame, Clock::time_point now) noexcept {
  if (!concerns(frame)) return;
  if (ethertype(frame) == arp_ethertype) {
    hear_arp(frame);
  } else if (membership_) {
    membership_->hear(frame, now);
  }
}

void Station::hear_arp(Segment frame) noexcept {
  const Segment arp = frame.subspan(ethernet_header_bytes);
  MacAddress their_mac;
  std::memcpy(their_mac.data(), &arp[8], their_mac.size());
  const bool from_a_group = (their_mac.front() & 1) != 0;
  if (load<std::uint32_t>(arp, 0) != ethernet_and_ipv4 ||
      load<std::uint16_t>(arp, 4) != address_lengths || from_a_group) {
    return;
  }
  const IpAddress theirs = load_ipv4(arp, 14);
  const IpAddress target = load_ipv4(arp, 24);
  if (theirs == next_hop_) {
    next_hop_mac_ = their_mac;
    next_question_ = Clock::time_point::max();
  }
  // An announcement asks for its own address, and wants no answer.
  if (load<std::uint16_t>(arp, 6) == request && theirs != target &&
      (target == receiver_ || target == sender_)) {
    transmit_(start_arp(their_mac, mac_, reply).ipv4(target).mac(their_mac).ipv4(theirs).bytes());
  }
}

void Station::ask(const IpAddress& from, const IpAddress& target) const noexcept {
  transmit_(start_arp(everyone, mac_, request).ipv4(from).mac({}).ipv4(target).bytes());
}

void Station::start_receiving(const net::raw::Flow& flow, int igmp_version,
                              Clock::time_point now) noexcept {
  if (flow.address && net::raw::is_ipv4(*flow.address)) receiver_ = flow.address;
  if (flow.group && net::raw::is_ipv4(*flow.group) && flow.group != Membership::all_hosts) {
    membership_.emplace(Membership::Fields{mac_, receiver_.value_or(net::raw::ipv4_prefix),
                                           *flow.group, flow.source, igmp_version});
  }
  announce(now);
}

void Station::stop_receiving(Clock::time_point now) noexcept {
  if (membership_) membership_->leave(now, transmit_);
  membership_.reset();
  receiver_.reset();
  second_announcement_ = Clock::time_point::max();
}

void Station::announce(Clock::time_point now) noexcept {
  if (receiver_) {
    ask(*receiver_, *receiver_);
    // A link that has just come up may lose the first.
    second_announcement_ = now + question_interval;
  }
  if (membership_) membership_->join(now);
  send_due(now);
}

void Station::start_sending(const IpAddress& address, const std::optional<IpAddress>& next_hop,
                            Clock::time_point now) noexcept {
  sender_ = address;
  next_hop_ = next_hop;
  if (next_hop) next_question_ = now;
  send_due(now);
}

void Station::stop_sending() noexcept {
  sender_ = next_hop_ = std::nullopt;
  next_hop_mac_.reset();
  next_question_ = Clock::time_point::max();
}

Clock::time_point Station::next_due() const noexcept {
  const Clock::time_point arp = std::min(next_question_, second_announcement_);
  return membership_ ? std::min(arp, membership_->next_report()) : arp;
}

void Station::send_due(Clock::time_point now) noexcept {
  if (membership_) membership_->report_if_due(now, transmit_);
  if (now >= second_announcement_) {
    ask(*receiver_, *receiver_);
    second_announcement_ = Clock::time_point::max();
  }
  if (now < next_question_) return;
  ask(*sender_, *next_hop_);
  next_question_ = now + question_interval;
}

}  // namespace headrace::dpdk
