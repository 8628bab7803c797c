// Several queues on one UDP address. Multicast with one queue is in tests/cli/test_udp.py.

#include <fmt/format.h>
#include <sched.h>

#include <future>
#include <map>
#include <set>

#include "headrace/net/rx_queue.hpp"
#include "net/socket_address.hpp"
#include "support/network.hpp"
#include "support/support.hpp"

namespace headrace::net {
namespace {

using namespace std::chrono_literals;
using detail::Descriptor;
using test::throws_with;
using testing::Each;
using testing::Field;
using testing::SizeIs;

constexpr std::size_t queue_count = 3;

SocketAddress address_of(const std::string& host, std::uint16_t port) {
  return resolve(Uri{fmt::format("udp://{}:{}", host, port)});
}

struct Arrival {
  std::size_t queue;
  Endpoint sender;
  Endpoint destination;
};

/// The test runs on the receiving side of a network. Each datagram holds its own number.
class UdpQueues : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = test::Network::why_unavailable()) HEADRACE_SKIP("namespaces", *reason);
    network.emplace(test::NetworkOptions{.ipv6 = true});
    visit.emplace(network->rx);
  }

  std::vector<std::unique_ptr<RxQueue>> queues_on(const std::string& uri, std::size_t count) {
    return open_rx_queues(std::vector(count, &engine), open_device("cpu"), uri);
  }

  void open(const std::string& uri) {
    queues = queues_on(uri, queue_count);
    port = static_cast<std::uint16_t>(queues.front()->report().figures.at("port"));
  }

  /// Sends one flow from the other side.
  void send(const std::string& host, std::size_t count, const std::string& from = "") {
    const auto inside = network->tx.enter();
    const SocketAddress to = address_of(host, port);
    const Descriptor socket{::socket(to.any.sa_family, SOCK_DGRAM, 0)};
    const int on = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
    if (!from.empty()) bind_local(socket.get(), address_of(from, 0), to);
    for (; count != 0; --count, ++sent) {
      ASSERT_EQ(::sendto(socket.get(), &sent, sizeof sent, 0, &to.any, to.size_bytes()), 8);
    }
  }

  /// All that was sent, in that order. Checks that nothing came twice or counts as dropped.
  std::vector<Arrival> collect() {
    std::map<std::uint64_t, Arrival> by_number;
    const auto has_all = [&] {
      for (std::size_t queue = 0; queue < queues.size(); ++queue) {
        for (Packet packet; queues[queue]->receive({&packet, 1}).count != 0;) {
          std::uint64_t number = 0;
          std::memcpy(&number, packet.head.data(), sizeof number);
          const Arrival arrival{queue, packet.sender, packet.destination};
          EXPECT_TRUE(by_number.emplace(number, arrival).second) << number << " came twice";
        }
      }
      return by_number.size() == sent;
    };
    EXPECT_TRUE(engine.run_until(has_all, Clock::now() + 20s)) << by_number.size();
    for (const auto& queue : queues) EXPECT_EQ(queue->drops(), 0U);
    std::vector<Arrival> arrivals;
    arrivals.reserve(by_number.size());
    for (const auto& [number, arrival] : by_number) arrivals.push_back(arrival);
    sent = 0;
    return arrivals;
  }

  static std::set<std::size_t> queues_of(const std::vector<Arrival>& arrivals) {
    std::set<std::size_t> used;
    for (const Arrival& arrival : arrivals) used.insert(arrival.queue);
    return used;
  }

  std::optional<test::Network> network;
  std::optional<test::Side::Visit> visit;
  Engine engine;
  std::vector<std::unique_ptr<RxQueue>> queues;
  std::uint16_t port = 0;
  std::uint64_t sent = 0;
};

TEST_F(UdpQueues, EachFlowKeepsToOneQueueAndFlowsUseThemAll) {
  open("udp://[::]:0?coalesce=off");
  for (const char* const host : {"10.77.0.2", "[fd77::2]"}) {
    std::set<std::size_t> used;
    for (int flow = 0; flow < 60; ++flow) {
      send(host, 4);
      const auto of_flow = queues_of(collect());
      ASSERT_THAT(of_flow, SizeIs(1));
      used.insert(*of_flow.begin());
    }
    EXPECT_THAT(used, SizeIs(queue_count)) << host;
  }
}

TEST_F(UdpQueues, OneFlowCanUseThemAll) {
  open("udp://10.77.0.2:0?spread=packet");
  send("10.77.0.2", 100);
  EXPECT_THAT(queues_of(collect()), SizeIs(queue_count));
}

TEST_F(UdpQueues, TheReceivingCpuCanChoose) {
  open("udp://10.77.0.2:0?spread=cpu");
  cpu_set_t allowed;
  ASSERT_EQ(::sched_getaffinity(0, sizeof allowed, &allowed), 0);
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    // A veth pair receives on the CPU that sends.
    std::async(std::launch::async, [&] {
      cpu_set_t one{};
      CPU_SET(cpu, &one);
      ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
      for (int flow = 0; flow < 5; ++flow) send("10.77.0.2", 1);
    }).get();
    EXPECT_EQ(queues_of(collect()), std::set{cpu % queue_count});
  }
}

TEST_F(UdpQueues, NoOtherReceiverTakesAShare) {
  open("udp://10.77.0.2:0?spread=flow");
  const std::string uri = queues.front()->report().source;
  EXPECT_THAT([&] { queues_on(uri, 1); }, throws_with("in use"));
  EXPECT_THAT([&] { queues_on(uri, 2); }, throws_with("in use"));

  // The kernel lets the same user's socket in if it asks to share.
  const Descriptor other{::socket(AF_INET, SOCK_DGRAM, 0)};
  const int on = 1;
  ::setsockopt(other.get(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
  const SocketAddress address = address_of("10.77.0.2", port);
  ASSERT_EQ(::bind(other.get(), &address.any, address.size_bytes()), 0);
  for (int flow = 0; flow < 60; ++flow) send("10.77.0.2", 1);
  EXPECT_THAT(collect(), SizeIs(60));

  queues.clear();
  EXPECT_THAT([&] { queues_on(uri, 2); }, throws_with("in use"));
}

TEST_F(UdpQueues, AWildcardGivesRealDestinationsAndEachBroadcastOnce) {
  const auto expect_all_to = [&](const char* host) {
    send(host, 30);
    const Endpoint destination = address_of(host, port).endpoint();
    EXPECT_THAT(collect(), Each(Field(&Arrival::destination, destination))) << host;
  };
  for (const char* const uri : {"udp://0.0.0.0:0?spread=packet", "udp://[::]:0?spread=packet"}) {
    open(uri);
    expect_all_to("10.77.0.255");
    expect_all_to("10.77.0.2");
  }
  expect_all_to("[fd77::2]");
  open("udp://10.77.0.255:0");
  expect_all_to("10.77.0.255");
}

TEST_F(UdpQueues, AGroupIsSharedOutByItsSenders) {
  network->tx.run(
      "for host in 3 4 5; do ip address add 10.77.0.$host/24 dev tx0; done; "
      "ip route add 232.0.0.0/8 dev tx0");
  const std::string group = "udp://232.1.2.3:0?interface=rx0";
  open(group + "&source=10.77.0.1,10.77.0.3,10.77.0.4,10.77.0.3,10.77.0.5");
  for (std::size_t index = 0;
       const char* from : {"10.77.0.1", "10.77.0.3", "10.77.0.4", "10.77.0.5"}) {
    send("232.1.2.3", 10, from);
    EXPECT_EQ(queues_of(collect()), std::set{index++ % queue_count});
  }
  EXPECT_THAT([&] { queues_on(group, 2); }, throws_with("2 queues", "?source="));
  EXPECT_THAT([&] { queues_on(group + "&source=10.77.0.1,10.77.0.3&spread=packet", 2); },
              throws_with("leave out spread"));
}

}  // namespace
}  // namespace headrace::net
