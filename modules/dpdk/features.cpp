#include "features.hpp"

#include <fmt/format.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include <numeric>

#include "eal.hpp"
#include "igmp.hpp"

namespace headrace::dpdk {
namespace {

template <typename Undo>
Feature undone_by(Undo undo) {
  return {nullptr, [undo](void*) { undo(); }};
}

/// An item's values, and which of their bits count.
template <typename Item>
struct Match {
  Item spec{};
  Item mask{};

  rte_flow_item item(rte_flow_item_type type) const noexcept {
    return {.type = type, .spec = &spec, .mask = &mask};
  }
};

/// In both versions of IP the header's source is followed by its destination.
template <typename Item>
Match<Item> match_addresses(const net::raw::Flow& flow, std::size_t address_bytes) noexcept {
  Match<Item> match;
  std::size_t offset = offsetof(Item, hdr.src_addr);
  for (const std::optional<IpAddress>& address : {flow.source, flow.destination()}) {
    if (address) {
      std::memcpy(reinterpret_cast<std::byte*>(&match.spec) + offset,
                  std::span{*address}.last(address_bytes).data(), address_bytes);
      std::memset(reinterpret_cast<std::byte*>(&match.mask) + offset, 0xFF, address_bytes);
    }
    offset += address_bytes;
  }
  return match;
}

rte_flow* create_rule(std::uint16_t port, std::uint32_t priority, const rte_flow_item& ip,
                      const rte_flow_item& udp, const rte_flow_action& action,
                      rte_flow_error& error) noexcept {
  rte_flow_attr attributes{};
  attributes.priority = priority;
  attributes.ingress = 1;
  const std::array pattern{rte_flow_item{RTE_FLOW_ITEM_TYPE_ETH}, ip, udp,
                           rte_flow_item{RTE_FLOW_ITEM_TYPE_END}};
  const std::array actions{action, rte_flow_action{RTE_FLOW_ACTION_TYPE_END}};
  return rte_flow_create(port, &attributes, pattern.data(), actions.data(), &error);
}

rte_ether_addr group_address(const IpAddress& group) noexcept {
  rte_ether_addr address{};
  std::ranges::copy(net::raw::multicast_mac(group), address.addr_bytes);
  return address;
}

}  // namespace

Feature steer(const Nic& nic, const net::raw::Flow& flow) {
  const auto& either = flow.destination() ? flow.destination() : flow.source;
  const bool is_ipv4 = !either || net::raw::is_ipv4(*either);
  const auto ipv4 = match_addresses<rte_flow_item_ipv4>(flow, 4);
  const auto ipv6 = match_addresses<rte_flow_item_ipv6>(flow, 16);
  const rte_flow_item ip =
      is_ipv4 ? ipv4.item(RTE_FLOW_ITEM_TYPE_IPV4) : ipv6.item(RTE_FLOW_ITEM_TYPE_IPV6);
  Match<rte_flow_item_udp> udp;
  udp.spec.hdr.dst_port = htons(flow.port);
  udp.mask.hdr.dst_port = 0xFFFF;

  std::vector<std::uint16_t> queues(nic.settings().queues);
  std::iota(queues.begin(), queues.end(), 0);
  const rte_flow_action_queue first{.index = 0};
  const rte_flow_action_rss spread{
      .types = is_ipv4 ? RTE_ETH_RSS_NONFRAG_IPV4_UDP : RTE_ETH_RSS_NONFRAG_IPV6_UDP,
      .queue_num = static_cast<std::uint32_t>(queues.size()),
      .queue = queues.data()};
  const rte_flow_action deliver = queues.size() == 1
                                      ? rte_flow_action{RTE_FLOW_ACTION_TYPE_QUEUE, &first}
                                      : rte_flow_action{RTE_FLOW_ACTION_TYPE_RSS, &spread};
  forget_log();
  rte_flow_error error{};
  rte_flow* const kept =
      create_rule(nic.id(), 0, ip, udp.item(RTE_FLOW_ITEM_TYPE_UDP), deliver, error);
  if (kept == nullptr) {
    const bool has_none = rte_errno == ENOSYS || error.message == nullptr;
    fail(fmt::format("cannot steer the flow on {} ({}): {}", nic.uri(), nic.driver(),
                     has_none ? "it has no rte_flow" : error.message),
         0, "leave out steer=, and the flow is picked out in software");
  }
  // ARP and IGMP match neither rule, and arrive as before.
  rte_flow* const dropped = create_rule(nic.id(), 1, {ip.type}, {RTE_FLOW_ITEM_TYPE_UDP},
                                        {RTE_FLOW_ACTION_TYPE_DROP}, error);
  return undone_by([kept, dropped, id = nic.id()] {
    rte_flow_error ignored{};
    if (dropped != nullptr) rte_flow_destroy(id, dropped, &ignored);
    rte_flow_destroy(id, kept, &ignored);
  });
}

Feature set_pause(const Nic& nic, bool on) {
  forget_log();
  rte_eth_fc_conf before{};
  int result = rte_eth_dev_flow_ctrl_get(nic.id(), &before);
  if (result == -ENOTSUP && !on) return {};
  rte_eth_fc_conf wanted = before;
  wanted.mode = on ? RTE_ETH_FC_FULL : RTE_ETH_FC_NONE;
  if (result == 0) result = rte_eth_dev_flow_ctrl_set(nic.id(), &wanted);
  if (result != 0) {
    const bool has_none = result == -ENOTSUP;
    fail(fmt::format("{} ({}) {} link flow control", nic.uri(), nic.driver(),
                     has_none ? "has no" : "refuses to change its"),
         has_none ? 0 : -result, "leave out pause=");
  }
  return undone_by([before, id = nic.id()] {
    rte_eth_fc_conf restored = before;
    rte_eth_dev_flow_ctrl_set(id, &restored);
  });
}

Feature admit_group(const Nic& nic, const IpAddress& group) {
  forget_log();
  const std::uint16_t id = nic.id();
  std::array addresses{group_address(group), group_address(Membership::all_hosts)};
  if (rte_eth_dev_set_mc_addr_list(id, addresses.data(), addresses.size()) == 0) {
    return undone_by([id] { rte_eth_dev_set_mc_addr_list(id, nullptr, 0); });
  }
  if (rte_eth_allmulticast_get(id) == 1 || rte_eth_promiscuous_get(id) == 1) return {};
  if (rte_eth_allmulticast_enable(id) == 0) {
    return undone_by([id] { rte_eth_allmulticast_disable(id); });
  }
  const int result = rte_eth_promiscuous_enable(id);
  if (result == 0) return undone_by([id] { rte_eth_promiscuous_disable(id); });
  if (result == -ENOTSUP && nic.is_virtual()) return {};
  fail(fmt::format("{} ({}) refuses the frames of {}", nic.uri(), nic.driver(),
                   net::raw::to_text(group)),
       -result, "for a virtual function, run `sudo ip link set PF vf N trust on` on its host");
}

}  // namespace headrace::dpdk
