#include "bench/remote/loop.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <random>

#include "core/module.hpp"
#include "core/sysfs.hpp"
#include "net/socket_address.hpp"

namespace headrace::bench::remote {
namespace {

// Nothing answers ARP on a loop. The checksum is left out as it is on loopback, and as a card would
// take it over.
constexpr std::string_view raw_route =
    "to=192.0.2.2:5000&local=192.0.2.1&mac=02:00:00:00:00:02&checksum=off";

/// A device in software may run over an interface that is no device itself, such as a bond.
std::vector<std::string> interfaces_of(const NetworkInfo& network) {
  namespace sysfs = detail::sysfs;
  std::vector<std::string> names{
      sysfs::text(sysfs::root() / "class/infiniband" / network.verbs_names.front() /
                  "ports/1/gid_attrs/ndevs/0")};
  for (const NetworkInterface& interface : network.interfaces) names.push_back(interface.name);
  return names;
}

std::optional<std::string> ipv4_address(const std::vector<std::string>& interfaces) {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{list, ::freeifaddrs};
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if (std::ranges::find(interfaces, entry->ifa_name) == interfaces.end()) continue;
    net::SocketAddress address{};
    std::memcpy(&address.v4, entry->ifa_addr, sizeof address.v4);
    return address.host();
  }
  return std::nullopt;
}

}  // namespace

bool can_lose(std::string_view transport) noexcept {
  return transport == "udp" || transport == "xdp" || transport == "dpdk";
}

bool is_named(std::string_view transport) noexcept {
  return transport == "shm" || transport == "comch";
}

std::uint64_t fresh_name() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

std::string named_uri(std::string_view transport, std::uint64_t name) {
  return fmt::format("{}://headrace-bench-{:016x}", transport, name);
}

std::uint16_t port_of(const net::RxReport& report) {
  const auto port = report.figures.find("port");
  return port == report.figures.end() ? 0 : static_cast<std::uint16_t>(port->second);
}

RdmaAddress find_rdma_address(const std::optional<Device>& wanted) {
  std::optional<RdmaAddress> found;
  for (const Device& device : list_devices()) {
    const DeviceInfo& info = device.info();
    if (!info.network || info.network->verbs_names.empty()) continue;
    if (wanted && wanted->name() != info.name && wanted->name() != info.network->parent) continue;
    const std::optional<std::string> host = ipv4_address(interfaces_of(*info.network));
    const bool in_software = info.kind == DeviceKind::rdma;
    if (host && (!found || (in_software && !found->in_software))) found = {*host, in_software};
  }
  if (found) return *found;
  throw SetupError(fmt::format(
      "{} no RDMA device with an IPv4 address; compare `rdma link` and `ip address`, or add one in "
      "software with `sudo rdma link add rxe0 type rxe netdev IFACE`",
      wanted ? wanted->name() + " is" : "this machine has"));
}

Loop::Loop(std::string_view transport, const std::optional<Device>& rdma_device) {
  if (transport == "mem") {
    source_ = "mem://";
  } else if (is_named(transport)) {
    source_ = destination_ = named_uri(transport, fresh_name());
  } else if (transport == "dpdk") {
    static std::atomic<unsigned> ports_made{0};
    const std::string port =
        fmt::format("dpdk://?eal=--no-pci+--no-huge+-m+256&vdev=net_ring{}", ports_made++);
    source_ = port + "&port=5000";
    destination_ = fmt::format("{}&{}", port, raw_route);
  } else if (transport == "xdp") {
    detail::load_module("xdp");
    link_.emplace();
    source_ = fmt::format("xdp://{}?port=5000", PrivateLink::receiving_end);
    destination_ = fmt::format("xdp://{}?{}", PrivateLink::sending_end, raw_route);
  } else {
    const bool rdma = transport == "rdma";
    destination_ =
        fmt::format("{}://{}", transport, rdma ? find_rdma_address(rdma_device).host : "127.0.0.1");
    source_ = destination_ + ":0";
    takes_port_ = true;
  }
}

std::string Loop::destination(std::uint16_t port) const {
  return takes_port_ ? fmt::format("{}:{}", destination_, port) : destination_;
}

}  // namespace headrace::bench::remote
