#include "net/raw/header_template.hpp"

#include <netinet/ip.h>
#include <netinet/ip6.h>

namespace headrace::net::raw {

HeaderTemplate::HeaderTemplate(const Fields& fields) noexcept
    : ipv4_(is_ipv4(fields.to.address)), checksum_(fields.checksum) {
  std::byte* end = bytes_.data();
  const auto append = [&end](const auto& part) {
    std::memcpy(end, &part, sizeof part);
    end += sizeof part;
    return Segment{end - sizeof part, end};
  };
  append(fields.to_mac);
  append(fields.from_mac);
  append(htons(ipv4_ ? ipv4_ethertype : ipv6_ethertype));
  if (ipv4_) {
    iphdr ip{};
    ip.version = IPVERSION;
    ip.ihl = sizeof ip / 4;
    ip.frag_off = htons(IP_DF);
    ip.ttl = fields.ttl;
    ip.protocol = IPPROTO_UDP;
    std::memcpy(&ip.saddr, &fields.from.address[ipv4_offset], sizeof ip.saddr);
    std::memcpy(&ip.daddr, &fields.to.address[ipv4_offset], sizeof ip.daddr);
    ip_sum_ = sum_words(append(ip));
  } else {
    ip6_hdr ip{};
    ip.ip6_flow = htonl(6U << 28);
    ip.ip6_nxt = IPPROTO_UDP;
    ip.ip6_hlim = fields.ttl;
    std::memcpy(&ip.ip6_src, fields.from.address.data(), sizeof ip.ip6_src);
    std::memcpy(&ip.ip6_dst, fields.to.address.data(), sizeof ip.ip6_dst);
    append(ip);
  }
  udp_sum_ = sum_pseudo_header(fields.from.address, fields.to.address, 0) +
             sum_words(append(std::array{htons(fields.from.port), htons(fields.to.port)}));
}

}  // namespace headrace::net::raw
