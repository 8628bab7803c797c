#include "core/discovery.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "headrace/compute/context.hpp"
#include "support/support.hpp"

namespace headrace {
namespace {

namespace fs = std::filesystem;
using test::throws_with;
using Attributes = std::map<std::string, std::string>;
using Lines = std::vector<std::string>;

/// A sysfs tree, with the kernel's folders and links.
class Discovery : public testing::Test {
 protected:
  void SetUp() override { ::setenv("HEADRACE_SYSFS", root.c_str(), 1); }
  void TearDown() override { ::unsetenv("HEADRACE_SYSFS"); }

  static fs::path make(const fs::path& folder, const Attributes& attributes = {}) {
    fs::create_directories(folder);
    for (const auto& [name, value] : attributes) std::ofstream{folder / name} << value << '\n';
    return folder;
  }

  static void link(const fs::path& at, const fs::path& target) {
    fs::create_directories(at.parent_path());
    fs::create_symlink(target.lexically_relative(at.parent_path()), at);
  }

  fs::path pci(const std::string& address, Attributes attributes = {}) {
    attributes.insert({"class", "0x020000"});
    fs::path function = make(root / "devices/pci0000:00/0000:00:01.0" / address, attributes);
    link(root / "bus/pci/devices" / address, function);
    return function;
  }

  fs::path vf(const fs::path& physical, int number, const std::string& address) {
    fs::path function = pci(address);
    link(function / "physfn", physical);
    link(physical / fmt::format("virtfn{}", number), function);
    return function;
  }

  fs::path sf(const fs::path& parent, const std::string& name, const std::string& number) {
    fs::path function = make(parent / name, {{"sfnum", number}});
    link(root / "bus/auxiliary/devices" / name, function);
    return function;
  }

  /// With no device, it is one of the kernel's virtual ones.
  fs::path in_class(const std::string& kind, const fs::path& device, const std::string& name,
                    const Attributes& attributes = {}) {
    fs::path entry =
        make((device.empty() ? root / "devices/virtual" : device) / kind / name, attributes);
    if (!device.empty()) link(entry / "device", device);
    link(root / "class" / kind / name, entry);
    return entry;
  }

  fs::path net(const fs::path& device, const std::string& name, const Attributes& attributes = {}) {
    return in_class("net", device, name, attributes);
  }

  void port(const fs::path& device, const std::string& name, const std::string& port_name,
            const std::string& switch_id = "aa") {
    net(device, name, {{"phys_port_name", port_name}, {"phys_switch_id", switch_id}});
  }

  /// "name kind <parent =partner", with "=host" for another host's function.
  Lines listing() const {
    Lines lines;
    for (const detail::DiscoveredDevice& device : detail::discover_network(root)) {
      const NetworkInfo network = device.info.network.value_or(NetworkInfo{});
      std::string& line = lines.emplace_back(device.info.name + ' ');
      line += network.function ? to_string(*network.function) : to_string(device.info.kind);
      if (!network.parent.empty()) line += " <" + network.parent;
      if (!network.partner.empty()) line += " =" + network.partner;
      if (network.represents_other_host) line += " =host";
    }
    return lines;
  }

  /// The Arm side of a card with two ports.
  void make_bluefield() {
    for (const int pf : {0, 1}) {
      const auto named = [&](std::string_view form) { return fmt::format(fmt::runtime(form), pf); };
      const fs::path function = pci(named("0000:03:00.{}"), {{"numa_node", "0"}});
      const std::string switch_id = named("b{}");
      port(function, named("p{}"), named("p{}"), switch_id);
      port(function, named("pf{}hpf"), named("c1pf{}"), switch_id);
      port(function, named("pf{}vf0"), named("c1pf{}vf0"), switch_id);
      port(function, named("en3f{0}pf{0}sf0"), named("pf{}sf0"), switch_id);
      // The host's scalable function has the number of a local one.
      port(function, named("en3f{0}c1pf{0}sf0"), named("c1pf{}sf0"), switch_id);
      in_class("infiniband", function, named("mlx5_{}"));
      const fs::path scalable = sf(function, fmt::format("mlx5_core.sf.{}", pf + 2), "0");
      net(scalable, named("enp3s0f{}s0"));
      in_class("infiniband", scalable, fmt::format("mlx5_{}", pf + 2));
    }
  }

  test::TemporaryFolder temporary;
  fs::path root = temporary.path("sys");
};

TEST_F(Discovery, DescribesAFunction) {
  const fs::path function =
      pci("0000:3b:00.0", {{"numa_node", "1"}, {"vendor", "0x15b3"}, {"device", "0x1021"}});
  link(function / "driver", make(root / "bus/pci/drivers/mlx5_core"));
  link(root / "bus/pci/drivers/mlx5_core/module",
       make(root / "module/mlx5_core", {{"version", "24.10"}}));
  net(function, "ens1", {{"address", "02:00:00:00:00:01"}, {"mtu", "9000"}});
  in_class("infiniband", function, "mlx5_0", {{"fw_ver", "28.39.1002"}});
  pci("0000:5e:00.0", {{"class", "0x010802"}});
  net({}, "lo");

  ASSERT_EQ(listing(), Lines{"ens1 physical"});
  const Device device = open_device("ens1");
  const DeviceInfo& info = device.info();
  const NetworkInfo network = info.network.value_or(NetworkInfo{});
  EXPECT_EQ(info.kind, DeviceKind::network);
  EXPECT_EQ((Lines{info.model, info.pci_address, info.driver_version, info.firmware_version,
                   network.driver, network.verbs_names.at(0), network.interfaces.at(0).mac}),
            (Lines{"15b3:1021", "0000:3b:00.0", "24.10", "28.39.1002", "mlx5_core", "mlx5_0",
                   "02:00:00:00:00:01"}));
  EXPECT_EQ(network.interfaces.at(0).mtu_bytes, 9000U);
  EXPECT_EQ(device.numa_node(), 1U);
  EXPECT_TRUE(device.capabilities().empty());
}

TEST_F(Discovery, PairsRepresentorsOnAHost) {
  const fs::path physical = pci("0000:06:00.0");
  port(physical, "uplink", "p0");
  net(vf(physical, 0, "0000:06:00.2"), "vf_a");
  vf(physical, 1, "0000:06:00.3");  // Given to a guest, so it has no interface.
  net(sf(physical, "mlx5_core.sf.4", "88"), "sf_a");
  port({}, "rep0", "pf0vf0");
  port(physical, "rep1", "p0pf0vf1");
  port({}, "rep2", "pf0sf88");
  port({}, "rep3", "pf0sf4");  // Not yet activated.
  port({}, "rep4", "pf0vf0", "another switch");

  EXPECT_EQ(
      listing(),
      (Lines{"uplink physical", "vf_a virtual <uplink =rep0", "0000:06:00.3 virtual <uplink =rep1",
             "sf_a scalable <uplink =rep2", "rep0 representor <uplink =vf_a",
             "rep1 representor <uplink =0000:06:00.3", "rep2 representor <uplink =sf_a",
             "rep3 representor <uplink", "rep4 representor"}));
}

TEST_F(Discovery, TellsBondedPortsApartThoughTheyShareASwitch) {
  for (const int pf : {0, 1}) {
    const fs::path physical = pci(fmt::format("0000:06:00.{}", pf));
    port(physical, fmt::format("up{}", pf), fmt::format("p{}", pf));
    net(vf(physical, 0, fmt::format("0000:06:01.{}", pf)), fmt::format("vf{}", pf));
    port({}, fmt::format("rep{}", pf), fmt::format("pf{}vf0", pf));
  }
  EXPECT_EQ(listing(),
            (Lines{"up0 physical", "vf0 virtual <up0 =rep0", "rep0 representor <up0 =vf0",
                   "up1 physical", "vf1 virtual <up1 =rep1", "rep1 representor <up1 =vf1"}));
}

TEST_F(Discovery, PairsThePortOfAnotherLocalPhysicalFunction) {
  port(pci("0000:06:00.0"), "uplink", "p0");
  net(pci("0000:06:00.1"), "second");
  port({}, "rep", "pf1");
  EXPECT_EQ(listing(),
            (Lines{"uplink physical", "rep representor <uplink =second", "second physical =rep"}));
}

TEST_F(Discovery, SeesTheHostFromABlueField) {
  make_bluefield();
  EXPECT_EQ(listing(),
            (Lines{"p0 physical", "enp3s0f0s0 scalable <p0 =en3f0pf0sf0",
                   "en3f0c1pf0sf0 representor <p0 =host", "en3f0pf0sf0 representor <p0 =enp3s0f0s0",
                   "pf0hpf representor <p0 =host", "pf0vf0 representor <p0 =host", "p1 physical",
                   "enp3s0f1s0 scalable <p1 =en3f1pf1sf0", "en3f1c1pf1sf0 representor <p1 =host",
                   "en3f1pf1sf0 representor <p1 =enp3s0f1s0", "pf1hpf representor <p1 =host",
                   "pf1vf0 representor <p1 =host"}));
  EXPECT_EQ(open_device("enp3s0f1s0").numa_node(), 0U);
}

TEST_F(Discovery, SeesTheHostFromAKernelThatNamesNoController) {
  port(pci("0000:03:00.0"), "p0", "p0");
  port({}, "pf0hpf", "pf0");
  port({}, "pf0vf0", "pf0vf0");
  EXPECT_EQ(listing(),
            (Lines{"p0 physical", "pf0hpf representor <p0 =host", "pf0vf0 representor <p0 =host"}));
}

TEST_F(Discovery, FindsDevicesThatAreNotPciFunctions) {
  net(make(pci("0000:00:03.0") / "virtio0"), "eth0");
  net(make(pci("0000:00:14.0", {{"class", "0x0c0330"}}) / "usb1/1-1/1-1:1.0"), "usb0");
  in_class("infiniband", {}, "rxe0", {{"parent", "eth0"}});
  in_class("infiniband", {}, "rxe1", {{"parent", "lo"}});
  EXPECT_EQ(listing(), (Lines{"eth0 physical", "rxe0 rdma <eth0", "usb0 physical", "rxe1 rdma"}));
  EXPECT_EQ(open_device("00:03.0").name(), "eth0");
  EXPECT_EQ(open_device("usb0").info().pci_address, "");
}

TEST_F(Discovery, SelectsByAnyNameOrAddress) {
  make_bluefield();
  net(pci("0000:af:00.0"), "enP1");
  net(fs::canonical(root / "bus/pci/devices/0000:af:00.0"), "second_port");
  for (const char* name : {"p1", "mlx5_1", "0000:03:00.1", "03:00.1", "00000000:03:00.1"}) {
    EXPECT_EQ(open_device(name).name(), "p1") << name;
  }
  for (const char* name : {"enP1", "second_port", "AF:00.0", "0000:Af:00.0"}) {
    EXPECT_EQ(open_device(name).name(), "enP1") << name;
  }
  EXPECT_EQ(open_device("mlx5_3").name(), "enp3s0f1s0");
  EXPECT_EQ(open_device("pf0hpf", {.worker_threads = 3}).options().worker_threads, 3U);
  for (const char* name : {"", "enp1", "03:00.2", "0001:03:00.1", "03:00.1x", "03:00"}) {
    EXPECT_THAT([&] { open_device(name); },
                throws_with("there is no device", "cpu", "p0", "others"));
  }
  pci("0001:03:00.1");
  EXPECT_THAT([] { open_device("03:00.1"); }, throws_with("0000:03:00.1", "0001:03:00.1"));
}

TEST_F(Discovery, ANetworkDeviceRunsNoTasks) {
  net(pci("0000:06:00.0"), "eth0");
  const Device device = open_device("eth0");
  Engine engine;
  EXPECT_THAT([&] { compute::Context(engine, device); }, throws_with("eth0", "does not compute"));
  EXPECT_THAT([&] { Region::allocate(64, device, MemoryKind::host); },
              throws_with("runs no tasks"));
  EXPECT_THAT([&] { device.limits(Capability::dma); }, throws_with("eth0 cannot run dma"));
}

TEST_F(Discovery, GarbageAndLoopsAreLeftOut) {
  EXPECT_EQ(listing(), Lines{});

  const fs::path function = pci("0000:06:00.0", {{"numa_node", "-1"}, {"vendor", "0"}});
  net(function, "eth0",
      {{"mtu", "99999999999"},
       {"address", "\x1b[2J"},
       {"phys_switch_id", std::string(5000, 'a')},
       {"phys_port_name", "pf0vf99999999999"}});
  link(function / "driver", function / "driver");
  ASSERT_EQ(::mkfifo((function / "device").c_str(), 0600), 0);
  make(in_class("infiniband", function, "mlx5_0") / "fw_ver");
  link(root / "class/net/loop", root / "class/net/loop");
  link(root / "class/infiniband/gone", root / "nowhere");
  make(root / "class/net", {{"bonding_masters", ""}});
  sf(function, "mlx5_core.sf.2", "many");
  // Each claims to be a virtual function of the other.
  const fs::path one = pci("0000:07:00.0");
  link(one / "physfn", vf(one, 0, "0000:07:00.1"));

  EXPECT_EQ(listing(), (Lines{"eth0 physical", "0000:07:00.0 virtual", "0000:07:00.1 virtual"}));
  const Device device = open_device("eth0");
  const NetworkInterface found = device.info().network.value_or(NetworkInfo{}).interfaces.at(0);
  EXPECT_EQ(device.numa_node(), std::nullopt);
  EXPECT_EQ(found.mtu_bytes, 0U);
  EXPECT_EQ(found.mac + device.info().model + device.info().firmware_version, "");
}

TEST_F(Discovery, TheCpuHasANodeOnlyIfThereIsJustOne) {
  make(root / "devices/system/node", {{"online", "0"}});
  EXPECT_EQ(open_device("cpu").numa_node(), 0U);
  make(root / "devices/system/node", {{"online", "0-1"}});
  EXPECT_EQ(open_device("cpu").numa_node(), std::nullopt);
}

TEST_F(Discovery, AGpuIsFoundByItsAddress) {
  if (const auto reason = test::why_no_device("cuda:0")) HEADRACE_SKIP("cuda", *reason);
  const std::string address = open_device("cuda:0").info().pci_address;
  pci(address, {{"class", "0x030200"}, {"numa_node", "3"}});
  const Device gpu = open_device(address, {.worker_threads = 2});
  EXPECT_EQ(gpu.name(), "cuda:0");
  EXPECT_EQ(gpu.options().worker_threads, 2U);
  EXPECT_EQ(gpu.numa_node(), 3U);
}

}  // namespace
}  // namespace headrace
