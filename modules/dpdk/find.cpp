#include <fmt/format.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include <charconv>

#include "core/text.hpp"
#include "eal.hpp"
#include "nic.hpp"

namespace headrace::dpdk {
namespace {

using detail::quote;

std::optional<std::uint16_t> look_up(const std::string& name) {
  std::uint16_t id = 0;
  const char* const end = name.data() + name.size();
  if (const auto [rest, error] = std::from_chars(name.data(), end, id);
      error == std::errc{} && rest == end) {
    return rte_eth_dev_is_valid_port(id) != 0 ? std::optional{id} : std::nullopt;
  }
  const std::string lower = detail::to_lower(name);
  for (const std::string& form : {name, lower, "0000:" + lower}) {
    if (rte_eth_dev_get_port_by_name(form.c_str(), &id) == 0) return id;
  }
  return std::nullopt;
}

rte_device* device_of(std::uint16_t id) {
  rte_eth_dev_info info{};
  rte_eth_dev_info_get(id, &info);
  return info.device;
}

std::string list_ports() {
  std::vector<std::string> ports;
  for (std::uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id) {
    std::array<char, RTE_ETH_NAME_MAX_LEN> name{};
    if (rte_eth_dev_is_valid_port(id) != 0 && rte_eth_dev_get_name_by_port(id, name.data()) == 0) {
      ports.push_back(fmt::format("{} ({})", id, name.data()));
    }
  }
  return ports.empty() ? "none" : fmt::to_string(fmt::join(ports, ", "));
}

Nic::Found find_virtual(const std::string& description) {
  const std::size_t comma = std::min(description.find(','), description.size());
  const std::string name = description.substr(0, comma);
  const std::string arguments = description.substr(std::min(comma + 1, description.size()));
  if (std::uint16_t id = 0; rte_eth_dev_get_port_by_name(name.c_str(), &id) == 0) {
    const rte_devargs* const present = rte_dev_devargs(device_of(id));
    const std::string has = present != nullptr && present->args != nullptr ? present->args : "";
    if (has == arguments) return {id};
    throw SetupError(fmt::format("cannot make {}: there is one with {}; give this one another name",
                                 quote(description), quote(has)));
  }
  forget_log();
  const int result = rte_eal_hotplug_add("vdev", name.c_str(), arguments.c_str());
  const auto id = result == 0 ? look_up(name) : std::nullopt;
  if (!id) {
    if (result == 0) rte_eal_hotplug_remove("vdev", name.c_str());
    fail(fmt::format("cannot make the virtual port {}", quote(description)), 0,
         "write it as for DPDK's --vdev, such as vdev=net_af_packet0,iface=eth0");
  }
  return {*id, {device_of(*id), [id = *id](rte_device* device) {
                  rte_eth_dev_close(id);
                  rte_dev_remove(device);
                }}};
}

}  // namespace

Nic::Found Nic::find(const PortName& name) {
  Found found = name.vdev ? find_virtual(*name.vdev) : Found{};
  if (name.vdev && name.port.empty()) return found;
  const auto id = look_up(name.port);
  if (!id) {
    fail(fmt::format("DPDK has no port {}; its ports are: {}", quote(name.port), list_ports()), 0,
         "bind a NIC with `sudo dpdk-devbind.py --bind=vfio-pci ADDRESS` (mlx5 needs none), or "
         "make a virtual one with vdev=");
  }
  if (name.vdev && *id != found.id) {
    throw SetupError(fmt::format("the port {} is not the virtual device {}; write dpdk://?vdev=...",
                                 quote(name.port), quote(*name.vdev)));
  }
  found.id = *id;
  return found;
}

}  // namespace headrace::dpdk
