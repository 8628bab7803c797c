#include "net/raw/parser.hpp"

#include <string_view>
#include <utility>

#include "net/raw/checksum.hpp"

namespace headrace::net::raw {
namespace {

struct Refusal {
  Verdict verdict;
  std::string_view figure;
  std::string_view warning;
};

constexpr auto refusals = std::to_array<Refusal>({
    {Verdict::other, "other_frames", ""},
    {Verdict::fragment, "fragmented_datagrams",
     "some of the flow's datagrams came in fragments, which this transport does not join; raise "
     "the MTU at both ends and between them (`sudo ip link set IFACE mtu 9000`), send smaller "
     "packets, or receive with udp://"},
    {Verdict::damaged, "damaged_frames",
     "some of the flow's frames were left out because their lengths contradict one another; look "
     "at the sender's headers with `sudo tcpdump -vni IFACE udp`"},
    {Verdict::bad_checksum, "bad_checksums",
     "some of the flow's frames were left out for a wrong checksum; if the sender is on this "
     "machine, make it finish them with `sudo ethtool -K IFACE tx off`"},
});

}  // namespace

bool Parser::checksums_hold(Segment ip, Segment udp, const Packet& packet) noexcept {
  if (!adds_up(sum_words(ip))) return false;
  if (load16(udp, 6) == 0) return !ip.empty();  // Only IPv4 lets a sender give none.
  std::uint64_t sum = sum_pseudo_header(packet.sender.address, packet.destination.address,
                                        udp.size() + packet.wire_bytes) +
                      sum_words(udp) + sum_words(packet.head);
  std::size_t offset = packet.head.size();
  for (const Segment segment : packet.rest) {
    // At an odd offset each byte is in the other half of its word.
    sum += sum_words(segment) << (offset % 2 * 8);
    offset += segment.size();
  }
  return adds_up(sum);
}

void Parser::add_figures(RxReport& report) const {
  for (const Refusal& refusal : refusals) {
    report.figures[std::string{refusal.figure}] +=
        counts_[static_cast<std::size_t>(refusal.verdict)];
  }
}

void Parser::add_new_warnings(std::vector<std::string>& warnings) {
  for (const Refusal& refusal : refusals) {
    const auto index = static_cast<std::size_t>(refusal.verdict);
    if (counts_[index] != 0 && !refusal.warning.empty() && !std::exchange(warned_[index], true)) {
      warnings.emplace_back(refusal.warning);
    }
  }
}

}  // namespace headrace::net::raw
