#include <algorithm>
#include <deque>
#include <fstream>
#include <random>

#include "headrace/net/rx_queue.hpp"
#include "support/sockets.hpp"

namespace headrace::net {
namespace {

using namespace std::chrono_literals;
using test::Bytes;
using test::PlainSocket;
using test::random_bytes;
using test::throws_with;
using testing::HasSubstr;

RxReport report_of(const std::string& uri) {
  Engine engine;
  return open_rx_queue(engine, open_device("cpu"), uri)->report();
}

bool holds(const Packet& packet, std::span<const std::byte> expected) {
  return packet.wire_bytes == expected.size() && std::ranges::equal(packet.head, expected);
}

class UdpRx : public testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  static bool v6() { return std::get<0>(GetParam()); }
  static bool offload() { return std::get<1>(GetParam()); }

  void SetUp() override {
    if (v6() && !test::has_ipv6_loopback()) HEADRACE_SKIP("ipv6", "this machine has no ::1");
    peer.emplace(v6());
  }

  void open(const std::string& options = "", std::size_t pool_bytes = 4 << 20) {
    const std::string uri = std::string{v6() ? "udp://[::1]:0" : "udp://127.0.0.1:0"} +
                            (offload() ? "?" : "?offload=off&") + options;
    queue = open_rx_queue(engine, open_device("cpu"), uri, {.pool_bytes = pool_bytes});
    port = static_cast<std::uint16_t>(queue->report().figures.at("port"));
    peer->connect(port);
  }

  /// Fewer than `count` only if the pool is full or the packets never come.
  std::vector<Packet> take(std::size_t count, std::size_t at_once = 64) {
    std::vector<Packet> packets(count);
    std::size_t taken = 0;
    const auto finished = [&] {
      for (status = Status::ok; taken < count && status == Status::ok;) {
        const Received received =
            queue->receive(std::span{packets}.subspan(taken, std::min(at_once, count - taken)));
        taken += received.count;
        status = received.status;
      }
      return status != Status::again;
    };
    engine.run_until(finished, Clock::now() + 10s);
    packets.resize(taken);
    return packets;
  }

  void release(const Packet& packet) { queue->release({&packet.token, 1}); }

  Engine engine;
  std::optional<PlainSocket> peer;
  std::unique_ptr<RxQueue> queue;
  std::uint16_t port = 0;
  Status status = Status::ok;
};

TEST_P(UdpRx, GivesADatagramWithItsAddresses) {
  open();
  EXPECT_EQ(queue->report().source,
            (v6() ? "udp://[::1]:" : "udp://127.0.0.1:") + std::to_string(port));
  EXPECT_TRUE(queue->live());
  const Bytes datagram = random_bytes(300, 1);
  peer->send(datagram);
  const Packet packet = take(1).at(0);
  EXPECT_TRUE(holds(packet, datagram));
  using Address = decltype(Endpoint::address);
  const Address address = v6() ? Address{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}
                               : Address{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 127, 0, 0, 1};
  EXPECT_EQ(packet.sender, (Endpoint{address, peer->port()}));
  EXPECT_EQ(packet.destination, (Endpoint{address, port}));
}

TEST_P(UdpRx, WakesTheEngineOnlyAfterAnAgain) {
  open();
  Packet packet;
  ASSERT_EQ(queue->receive({&packet, 1}).status, Status::again);
  peer->send(Bytes(1));
  peer->send(Bytes(2));
  const auto deadline = Clock::now() + 20s;
  engine.wait(deadline);
  ASSERT_LT(Clock::now(), deadline);
  ASSERT_EQ(queue->receive({&packet, 1}).status, Status::ok);
  const auto soon = Clock::now() + 2ms;
  engine.wait(soon);
  EXPECT_GE(Clock::now(), soon);
  queue->stop();
  EXPECT_EQ(queue->receive({&packet, 1}).status, Status::not_running);
}

TEST_P(UdpRx, MixedSizesStayWholeAndInOrderWhileHeld) {
  open("", 0);  // The smallest ring, so that it wraps and fills.
  const std::array<std::size_t, 8> sizes{0, 1, 64, 65, 1472, 8256, 20000, v6() ? 65527U : 65507U};
  std::mt19937_64 random{5};
  std::deque<Bytes> expected;
  std::deque<Packet> held;
  const auto release_oldest = [&] {
    ASSERT_TRUE(holds(held.at(0), expected.at(0)));
    release(held.front());
    held.pop_front();
    expected.pop_front();
  };
  std::size_t times_full = 0;
  for (std::size_t round = 0; round < 600; ++round) {
    // Long spells of small datagrams let the stride fall, so that large ones overflow again.
    const std::size_t kinds = round % 200 < 140 ? 5 : sizes.size();
    for (std::size_t bytes = 0, left = 1 + random() % 12; left != 0 && bytes < 40000; --left) {
      expected.push_back(random_bytes(sizes.at(random() % kinds), random()));
      peer->send(expected.back());
      bytes += expected.back().size();
    }
    while (held.size() < expected.size()) {
      std::ranges::copy(take(expected.size() - held.size(), 1 + random() % 8),
                        std::back_inserter(held));
      if (status == Status::ok) break;
      ASSERT_EQ(status, Status::no_buffers);
      ++times_full;
      ASSERT_NO_FATAL_FAILURE(release_oldest());
    }
  }
  while (!held.empty()) ASSERT_NO_FATAL_FAILURE(release_oldest());
  EXPECT_GT(times_full, 0U);
  EXPECT_EQ(queue->drops(), 0U);
}

TEST_P(UdpRx, SplitsAggregatesAcrossCalls) {
  open();
  const Bytes datagrams = random_bytes(10 * 1001 + 7, 2);
  for (int round = 0; round < 3; ++round) {
    if (!peer->send_segments(datagrams, 1001)) HEADRACE_SKIP("offload", "no UDP_SEGMENT");
    const std::vector<Packet> packets = take(11, 3);
    ASSERT_EQ(packets.size(), 11U);
    for (std::size_t index = 0; index < 11; ++index) {
      EXPECT_TRUE(
          holds(packets[index], std::span{datagrams}.subspan(index * 1001, index < 10 ? 1001 : 7)));
    }
    // Only an aggregate's datagrams lie end to end.
    EXPECT_EQ(packets[1].head.data() - packets[0].head.data(), offload() ? 1001 : 1024);
  }
}

TEST_P(UdpRx, PacketsLieDenselyAfterALargeOne) {
  open();
  peer->send(Bytes(60000));
  const std::byte* next = take(1).at(0).head.data() + 60032;
  for (int round = 0; round < 30; ++round) {
    for (int count = 0; count < 20; ++count) peer->send(Bytes(1000));
    const std::vector<Packet> packets = take(20);
    ASSERT_EQ(packets.size(), 20U);
    for (const Packet& packet : packets) {
      ASSERT_EQ(packet.head.data(), next);
      next += 1024;
    }
  }
}

TEST_P(UdpRx, CountsOverflowThoughNoPacketFollows) {
  open("buffer=16K");
  EXPECT_EQ(queue->report().figures.at("socket_buffer_bytes"), 16384U);
  EXPECT_THAT(queue->report().warnings, testing::IsEmpty());
  for (int count = 0; count < 200; ++count) peer->send(Bytes(1000));
  std::size_t received = 0;
  for (const auto deadline = Clock::now() + 10s;
       received + queue->drops() < 200 && Clock::now() < deadline;) {
    Packet packet;
    received += queue->receive({&packet, 1}).count;
  }
  EXPECT_GT(queue->drops(), 100U);
  EXPECT_EQ(received + queue->drops(), 200U);
}

TEST_P(UdpRx, RefusesAPortInUse) {
  open();
  const std::string port_text = std::to_string(port);
  EXPECT_THAT([&] { report_of(queue->report().source); }, throws_with("in use", "= :" + port_text));
}

INSTANTIATE_TEST_SUITE_P(Over, UdpRx, testing::Combine(testing::Bool(), testing::Bool()),
                         [](const auto& test) {
                           return std::string{std::get<0>(test.param) ? "ipv6" : "ipv4"} +
                                  (std::get<1>(test.param) ? "_offload" : "_plain");
                         });

TEST(UdpRxSetup, ReportsABufferCutByTheSystemsLimit) {
  std::uint64_t limit = 0;
  std::ifstream{"/proc/sys/net/core/rmem_max"} >> limit;
  if (limit == 0 || limit > 1'000'000'000) GTEST_SKIP() << "net.core.rmem_max is no limit here";
  const std::string asked = std::to_string(limit + 4096);
  RxReport report;
  test::without_privileges([&] { report = report_of("udp://127.0.0.1:0?buffer=" + asked); });
  EXPECT_EQ(report.figures.at("socket_buffer_bytes"), limit);
  EXPECT_THAT(report.warnings,
              testing::ElementsAre(HasSubstr("sysctl -w net.core.rmem_max=" + asked)));
}

TEST(UdpRxSetup, ResolvesNamesAndExplainsSilence) {
  const RxReport report = report_of("udp://localhost:0");
  EXPECT_THAT(report.source, testing::StartsWith("udp://127.0.0.1:"));
  EXPECT_THAT(report.hint, testing::AllOf(HasSubstr("address"), HasSubstr("firewall"),
                                          HasSubstr("rp_filter"), HasSubstr("MTU")));
}

TEST(UdpRxSetup, RefusesMalformedUris) {
  EXPECT_THAT([] { report_of("udp://127.0.0.1"); }, throws_with("HOST:PORT"));
  EXPECT_THAT([] { report_of("udp://[::1]"); }, throws_with("HOST:PORT"));
  EXPECT_THAT([] { report_of("udp://:0"); }, throws_with("no host"));
  EXPECT_THAT([] { report_of("udp://::1:0"); }, throws_with("brackets"));
  EXPECT_THAT([] { report_of("udp://[one]:0"); }, throws_with("no IPv6 address"));
  EXPECT_THAT([] { report_of("udp://127.0.0.1:65536"); }, throws_with("65535"));
  EXPECT_THAT([] { report_of("udp://127.0.0.1:0?bufer=1M"); }, throws_with("buffer"));
  EXPECT_THAT([] { report_of("udp://127.0.0.1:0?buffer=2G"); }, throws_with("1 GiB"));
}

TEST(UdpRxSetup, RefusesAddressesThatItCannotListenOn) {
  const bool ran = test::in_private_network(65536, [] {
    EXPECT_THAT([] { report_of("udp://192.0.2.1:0"); }, throws_with("no such address"));
    EXPECT_THAT([] { report_of("udp://239.1.2.3:0"); }, throws_with("no route", "?interface="));
    test::without_privileges([] {
      EXPECT_THAT([] { report_of("udp://127.0.0.1:80"); }, throws_with("privileged", "1024"));
    });
  });
  if (!ran) HEADRACE_SKIP("namespaces", "cannot make a network namespace");
}

}  // namespace
}  // namespace headrace::net
