#include "core/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

namespace headrace::detail {
namespace {

using sysfs::Path;
using sysfs::PciAddress;
using sysfs::RepresentedPort;

struct Node {
  DeviceInfo info{.kind = DeviceKind::network};
  NetworkInfo network;
  std::optional<unsigned> numa_node;
  Path folder;                        // A function's own, with no links in it.
  std::optional<PciAddress> address;  // Of a physical or virtual function.
  std::string switch_id;
  bool has_endpoint = false;  // It has an interface that is no port of a switch.
  std::optional<RepresentedPort> port;
  Node* parent = nullptr;
  Node* partner = nullptr;

  std::string name() const {
    if (!network.interfaces.empty()) return network.interfaces.front().name;
    return network.verbs_names.empty() ? folder.filename().string() : network.verbs_names.front();
  }
};

std::optional<PciAddress> pci_address_of(const Path& folder) {
  const auto address = PciAddress::parse(folder.filename().string());
  return address && address->domain ? address : std::nullopt;
}

void read_driver(const Path& device, Node& node) {
  const Path driver = sysfs::resolve(device / "driver");
  if (driver.empty()) return;
  node.network.driver = driver.filename();
  node.info.driver_version = sysfs::text(driver / "module/version");
}

// NOLINTBEGIN(misc-no-recursion): it follows parents, of which a device has at most three.
class Discovery {
 public:
  explicit Discovery(const Path& root) {
    // Functions come first, since one in a guest or a container shows no interface here.
    for (const Path& link : sysfs::entries(root / "bus/pci/devices")) {
      if (sysfs::text(link / "class").starts_with("0x02")) function_of(link);
    }
    for (const Path& link : sysfs::entries(root / "bus/auxiliary/devices")) {
      if (sysfs::number(link / "sfnum")) function_of(link);
    }
    for (const Path& link : sysfs::entries(root / "class/net")) add_interface(link);
    for (const Path& link : sysfs::entries(root / "class/infiniband")) add_rdma(link);
    for (Node& node : nodes_) {
      if (node.port) pair(node, *node.port);
    }
    // Before the kernel named controllers, only the physical function's port told of a host.
    for (Node& node : nodes_) {
      if (node.port && node.partner == nullptr && is_on_host_side(node, *node.port)) {
        node.network.represents_other_host = true;
      }
    }
  }

  std::vector<DiscoveredDevice> devices() const {
    std::vector<DiscoveredDevice> found;
    append_children(nullptr, found);
    return found;
  }

 private:
  /// The function that a link to a device leads to or into, added if it is new.
  Node* function_of(const Path& link) {
    Path folder = sysfs::resolve(link);
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) return nullptr;
    const auto is_function = [](const Path& path) {
      return pci_address_of(path) || sysfs::number(path / "sfnum");
    };
    // Such as virtio0, which lies in its PCI function.
    if (!is_function(folder) && is_function(folder.parent_path())) folder = folder.parent_path();
    if (const auto known = functions_.find(folder); known != functions_.end()) return known->second;

    Node& node = nodes_.emplace_back();
    functions_[folder] = &node;
    node.folder = folder;
    node.address = pci_address_of(folder);
    node.network.function = FunctionKind::physical;
    read_driver(folder, node);
    if (node.address) {
      describe_pci(node);
    } else if (sysfs::number(folder / "sfnum")) {
      describe_scalable(node);
    }
    return &node;
  }

  void describe_pci(Node& node) {
    node.info.pci_address = node.folder.filename();
    node.numa_node = sysfs::number(node.folder / "numa_node");
    const std::string vendor = sysfs::text(node.folder / "vendor");
    const std::string device = sysfs::text(node.folder / "device");
    if (vendor.starts_with("0x") && device.starts_with("0x")) {
      node.info.model = fmt::format("{}:{}", vendor.substr(2), device.substr(2));
    }
    const Path physical = sysfs::resolve(node.folder / "physfn");
    if (!pci_address_of(physical)) return;
    node.network.function = FunctionKind::virtual_function;
    // A parent is never virtual itself, so no loop of links becomes a loop of parents.
    if (sysfs::resolve(physical / "physfn").empty()) node.parent = function_of(physical);
  }

  void describe_scalable(Node& node) {
    node.network.function = FunctionKind::scalable;
    const Path above = node.folder.parent_path();
    node.parent = pci_address_of(above) ? function_of(above) : nullptr;
    if (node.parent == nullptr) return;
    node.info.pci_address = node.parent->info.pci_address;
    node.info.model = node.parent->info.model;
    node.numa_node = node.parent->numa_node;
  }

  void add_interface(const Path& link) {
    const NetworkInterface found{.name = link.filename(),
                                 .mac = sysfs::text(link / "address"),
                                 .mtu_bytes = sysfs::number(link / "mtu").value_or(0),
                                 .port_name = sysfs::text(link / "phys_port_name")};
    const std::string switch_id = sysfs::text(link / "phys_switch_id");
    // The kernel asks that a representor have no device, but many have that of their switch.
    Node* const function = function_of(link / "device");
    if (const auto port = RepresentedPort::parse(found.port_name)) {
      Node& node = nodes_.emplace_back();
      node.network.function = FunctionKind::representor;
      node.network.interfaces = {found};
      node.port = port;
      node.switch_id = switch_id;
      node.parent = function;
    } else if (function != nullptr) {
      function->network.interfaces.push_back(found);
      read_driver(link / "device", *function);
      if (!switch_id.empty()) function->switch_id = switch_id;
      function->has_endpoint |= switch_id.empty();
    }
  }

  void add_rdma(const Path& link) {
    if (std::error_code ignored; !std::filesystem::is_directory(link, ignored)) return;
    std::string over = sysfs::text(link / "parent");
    Node* node = over.empty() ? function_of(link / "device") : nullptr;
    if (node == nullptr) {
      if (over.empty()) over = sysfs::text(link / "ports/1/gid_attrs/ndevs/0");
      Node* const parent = find([&](const Node& other) {
        const auto& interfaces = other.network.interfaces;
        return std::ranges::find(interfaces, over, &NetworkInterface::name) != interfaces.end();
      });
      node = &nodes_.emplace_back();
      node->info.kind = DeviceKind::rdma;
      node->parent = parent;
    }
    node->network.verbs_names.push_back(link.filename());
    if (std::string version = sysfs::text(link / "fw_ver"); !version.empty()) {
      node->info.firmware_version = std::move(version);
    }
  }

  template <typename Predicate>
  Node* find(const Predicate& wanted) {
    const auto found = std::ranges::find_if(nodes_, wanted);
    return found == nodes_.end() ? nullptr : &*found;
  }

  /// The physical function numbered `pf` on the representor's card. Bonded ports share a switch,
  /// and in a guest only the uplink's name keeps the number.
  Node* physical_function(const Node& representor, std::uint32_t pf) {
    const auto on_switch = [&](const Node& node) {
      return !node.port && (&node == representor.parent ||
                            (!node.switch_id.empty() && node.switch_id == representor.switch_id));
    };
    const auto numbered = [&](const Node& node) {
      return node.address && node.address->function == pf && on_switch(node);
    };
    const auto has_uplink = [&, uplink = fmt::format("p{}", pf)](const Node& node) {
      const auto& all = node.network.interfaces;
      return on_switch(node) &&
             std::ranges::find(all, uplink, &NetworkInterface::port_name) != all.end();
    };
    if (Node* const function = find(numbered)) return function;
    if (Node* const function = find(has_uplink)) return function;
    const Node* const owner = find(on_switch);
    if (owner == nullptr || !owner->address) return nullptr;
    PciAddress sibling = *owner->address;
    sibling.function = pf;
    return find(
        [&](const Node& node) { return node.address && sibling.stands_for(*node.address); });
  }

  void pair(Node& node, const RepresentedPort& port) {
    Node* const physical = physical_function(node, port.pf);
    const auto shares_switch = [&](const Node& other) {
      return !other.port && !other.switch_id.empty() && other.switch_id == node.switch_id;
    };
    if (node.parent == nullptr) {
      node.parent =
          physical != nullptr && shares_switch(*physical) ? physical : find(shares_switch);
    }
    if (node.parent != nullptr) node.numa_node = node.parent->numa_node;
    node.network.represents_other_host = port.external;
    if (port.external || physical == nullptr) return;

    Node* function = physical;
    if (port.kind == RepresentedPort::Kind::virtual_function) {
      const Path folder = sysfs::resolve(physical->folder / fmt::format("virtfn{}", port.number));
      const auto known = functions_.find(folder);
      function = known == functions_.end() ? nullptr : known->second;
    } else if (port.kind == RepresentedPort::Kind::scalable) {
      function = find([&](const Node& other) {
        return other.parent == physical && other.network.function == FunctionKind::scalable &&
               sysfs::number(other.folder / "sfnum") == port.number;
      });
    } else if (physical == node.parent && !physical->has_endpoint) {
      // The function that runs the switch is no end of it, so this port leads to its host's.
      node.network.represents_other_host = true;
      return;
    }
    node.partner = function;
    if (function != nullptr) function->partner = &node;
  }

  bool is_on_host_side(const Node& node, const RepresentedPort& port) {
    return port.kind == RepresentedPort::Kind::virtual_function &&
           find([&](const Node& other) {
             return other.port && !other.port->external && other.port->pf == port.pf &&
                    other.port->kind == RepresentedPort::Kind::physical &&
                    other.parent == node.parent && other.network.represents_other_host;
           }) != nullptr;
  }

  void append_children(const Node* parent, std::vector<DiscoveredDevice>& found) const {
    for (const Node& node : nodes_) {
      if (node.parent != parent) continue;
      DiscoveredDevice device{node.info, node.numa_node};
      device.info.name = node.name();
      NetworkInfo& network = device.info.network.emplace(node.network);
      if (parent != nullptr) network.parent = parent->name();
      if (node.partner != nullptr) network.partner = node.partner->name();
      found.push_back(std::move(device));
      append_children(&node, found);
    }
  }

  std::deque<Node> nodes_;  // They point at one another, so they must not move.
  std::map<Path, Node*> functions_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

std::vector<DiscoveredDevice> discover_network(const Path& root) {
  return Discovery{root}.devices();
}

}  // namespace headrace::detail
