#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <thread>

#include "comch_fixture.hpp"
#include "headrace/core/fault_device.hpp"
#include "tasks/comch/socket.hpp"

namespace headrace::test::registered {
namespace {

using comch::Client;
using comch::Connection;
using comch::Receive;
using comch::Send;
using comch::Server;
using Statuses = std::vector<Status>;

class Comch : public ChannelTest {
 protected:
  void SetUp() override {
    EXPECT_EQ(client.state(), ContextState::starting);
    connect(client);
    to_client = served.peers.at(0).connection;
  }

  Server server{engine, device, name, {.depth = 32, .max_clients = 2}};
  Log served{server};
  Client client{engine, device, name};
  Log heard{client};
  Connection to_client{};
};

TEST_F(Comch, MessagesKeepTheirBoundariesBothWays) {
  served.take_messages(server);
  heard.take_messages(client);
  std::vector<Bytes> sent;
  for (const std::size_t size : {0, 1, 0, 0, 5000, int{comch::max_message_bytes}, 0}) {
    sent.push_back(random_bytes(size, size));
    EXPECT_EQ(run(client, Send{memory.holding(sent.back(), Access::read_only)}), Status::ok);
    EXPECT_EQ(run(server, Send{memory.scattered(sent.back(), 999), to_client}), Status::ok);
  }
  ASSERT_TRUE(settles());
  EXPECT_EQ(served.messages, sent);
  EXPECT_EQ(heard.messages, sent);
  EXPECT_TRUE(served.endings.empty() && heard.endings.empty());
  EXPECT_EQ(heard.peers.at(0).process, ::getpid());
  EXPECT_EQ(served.peers.at(0).user, ::geteuid());
}

TEST_F(Comch, PostedBuffersFillInOrderAndAMessageTooLargeStays) {
  const Bytes large = random_bytes(100, 1);
  std::array receives{Receive{memory.filled(4), to_client}, Receive{memory.filled(99), to_client},
                      Receive{memory.scattered(Bytes(100), 7), to_client}, Receive{{}, to_client}};
  server.submit(std::span{receives});
  ASSERT_TRUE(settles());
  EXPECT_EQ(server.in_flight(), 4U);
  for (const Bytes& message : {from_text("abc"), large, Bytes{}}) {
    run(client, Send{memory.holding(message)});
  }
  until([&] { return server.in_flight() == 0; });
  const std::array<std::size_t, 4> sizes{3, 100, 100, 0};
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    EXPECT_EQ(receives[index].status(), index == 1 ? Status::destination_too_small : Status::ok);
    EXPECT_EQ(receives[index].message_bytes, sizes[index]);
  }
  EXPECT_EQ(content(receives[0].destination), from_hex("616263ee"));
  EXPECT_EQ(content(receives[1].destination), Bytes(99, Memory::filler));
  EXPECT_EQ(content(receives[2].destination), large);
}

TEST_F(Comch, ABadTaskSaysWhyAndTheChannelGoesOn) {
  const Buffer byte = memory.holding(Bytes(1), Access::read_only);
  EXPECT_EQ(run(client, Send{memory.filled(comch::max_message_bytes + 1)}), Status::too_large);
  EXPECT_EQ(run(client, Send{memory.repeated(byte, comch::max_segments + 1)}), Status::too_large);
  EXPECT_EQ(run(client, Send{byte, to_client}), Status::invalid_argument);
  EXPECT_EQ(run(server, Send{byte}), Status::invalid_argument);
  EXPECT_EQ(run(server, Send{byte, Connection{4095}}), Status::peer_gone);
  EXPECT_EQ(run(client, Receive{byte}), Status::access_denied);
  EXPECT_EQ(run(client, Receive{memory.repeated(memory.filled(1), 2)}), Status::invalid_argument);
  served.take_messages(server);
  EXPECT_EQ(run(server, Receive{memory.filled(1), to_client}), Status::invalid_argument);

  EXPECT_EQ(run(client, Send{memory.repeated(byte, comch::max_segments)}), Status::ok);
  ASSERT_TRUE(settles());
  EXPECT_EQ(served.messages, std::vector<Bytes>(1, Bytes(comch::max_segments)));
}

TEST_F(Comch, AClientThatDoesNotReadHoldsUpNoOther) {
  Client other{engine, device, name};
  connect(other);
  std::vector<Send> sends = flood(to_client, server.depth());
  ASSERT_EQ(server.submit(std::span{sends}), sends.size());
  ASSERT_TRUE(settles());
  EXPECT_EQ(server.in_flight(), 32U);
  EXPECT_EQ(sends.back().status(), Status::queue_full);

  EXPECT_EQ(run(server, Send{memory.filled(7), served.peers.at(1).connection}), Status::ok);
  EXPECT_EQ(run(other, Receive{memory.filled(7)}), Status::ok);
  EXPECT_EQ(server.in_flight(), 32U);

  heard.take_messages(client);
  until([&] { return server.in_flight() == 0; });
  ASSERT_TRUE(settles());
  ASSERT_GT(heard.messages.size(), 32U);
  for (std::size_t index = 0; index < sends.size(); ++index) {
    const bool arrived = index < heard.messages.size();
    EXPECT_EQ(sends[index].status(), arrived ? Status::ok : Status::queue_full);
    EXPECT_TRUE(!arrived || heard.messages[index] == content(sends[index].source)) << index;
  }
}

TEST_F(Comch, AFullServerTurnsAClientAwayAndNeverReusesAConnection) {
  Client second{engine, device, name};
  Client third{engine, device, name};
  Log refused{third};
  until([&] { return third.state() == ContextState::idle; });
  EXPECT_EQ(refused.endings, Statuses{Status::queue_full});
  EXPECT_TRUE(refused.peers.empty());

  run(server, Send{memory.filled(1), to_client});
  server.disconnect(to_client);
  heard.take_messages(client);
  until([&] { return client.state() == ContextState::idle; });
  EXPECT_EQ(served.endings, Statuses{Status::cancelled});
  EXPECT_EQ(heard.endings, Statuses{Status::peer_gone});
  EXPECT_EQ(heard.messages_at_ending, 1U);

  third.start();
  connect(third);
  EXPECT_EQ(run(server, Send{{}, to_client}), Status::peer_gone);
  EXPECT_EQ(run(server, Send{{}, served.peers.at(2).connection}), Status::ok);
}

TEST_F(Comch, BothEndsStopAndStartAgain) {
  Receive cancelled{{}, to_client};
  Receive orphaned;
  server.submit(cancelled);
  client.submit(orphaned);
  server.stop();
  until([&] { return client.state() == ContextState::idle; });
  EXPECT_EQ(cancelled.status(), Status::cancelled);
  EXPECT_EQ(orphaned.status(), Status::peer_gone);
  EXPECT_EQ(served.endings, Statuses{Status::cancelled});
  EXPECT_THAT([&] { client.start(); }, throws_with("no server has that name"));
  EXPECT_EQ(client.state(), ContextState::idle);

  server.start();
  client.start();
  EXPECT_EQ(run(client, Send{}), Status::not_running);
  connect(client);
  EXPECT_EQ(run(client, Send{}), Status::ok);
  EXPECT_EQ(run(server, Receive{{}, served.peers.at(1).connection}), Status::ok);
}

TEST_F(Comch, AFaultDeviceDelaysAndCorruptsWhatIsReceived) {
  const TaskFault fault{.delay = std::chrono::milliseconds{1}, .corrupt = true};
  Client faulty{engine, fault_device(device, every_nth(1, fault)), name};
  connect(faulty);
  run(server, Send{memory.filled(1), served.peers.at(1).connection});
  Receive receive{memory.filled(1000)};
  EXPECT_EQ(run(faulty, receive), Status::ok);
  EXPECT_NE(content(receive.destination).front(), Memory::filler);
}

TEST_F(Comch, SetUpSaysWhatIsWrong) {
  const auto serving = [&](const std::string& as, comch::Config config = {}) {
    return [this, as, config] { Server{engine, device, as, config}; };
  };
  EXPECT_THAT(serving(name), throws_with(name, "in use"));
  EXPECT_THAT(serving(""), throws_with("give 1 to 90"));
  EXPECT_THAT(serving(std::string(91, 'x')), throws_with("give 1 to 90"));
  EXPECT_THAT(serving(name + "x", {.depth = 0}), throws_with("depth is 0"));
  EXPECT_THAT(serving(name + "x", {.max_clients = 4097}), throws_with("max_clients is 4097"));
  EXPECT_NO_THROW(serving(name + std::string(90 - name.size(), 'x'))());
}

TEST_F(Comch, ACallbackThatThrowsLosesNoLaterMessage) {
  run(client, Send{});
  run(client, Send{});
  int calls = 0;
  server.on_message([&](auto&&...) {
    if (++calls == 1) throw Error("from the callback");
  });
  EXPECT_THROW(until([&] { return calls != 0; }), Error);
  EXPECT_FALSE(engine.arm());
  until([&] { return calls == 2; });
}

TEST_F(Comch, AnEngineSleepsOnUnreadMessagesAndWakesForNewOnes) {
  run(client, Send{});
  ASSERT_TRUE(settles());
  pollfd ready{.fd = engine.descriptor(), .events = POLLIN};
  EXPECT_EQ(::poll(&ready, 1, 0), 0);
  const detail::Descriptor newcomer = comch::connect_to(name, false);
  EXPECT_EQ(::poll(&ready, 1, 0), 1);
  ASSERT_TRUE(settles());
  EXPECT_EQ(::poll(&ready, 1, 0), 0);
  comch::send_packet(newcomer.get(), Chain{});
  EXPECT_EQ(::poll(&ready, 1, 0), 1);
}

TEST_F(Comch, TwoSleepingEnginesMissNoWakeUp) {
  constexpr int rounds = 100;
  std::vector<Send> sends = flood(Connection::server, 12);
  std::size_t messages = 0;
  Send answer;
  server.on_message([&](const comch::Peer& peer, auto /*message*/) {
    answer.connection = peer.connection;
    if (++messages % sends.size() == 0) server.submit(answer);
  });
  const std::jthread thread{[&] {
    Engine own;
    Client sender{own, device, name};
    run_until(own, [&] { return sender.state() == ContextState::running; });
    for (int round = 0; round < rounds; ++round) {
      sender.submit(std::span{sends});
      EXPECT_EQ(run(sender, Receive{}), Status::ok);
    }
  }};
  until([&] { return !served.endings.empty(); });
  EXPECT_EQ(messages, rounds * sends.size());
}

TEST_F(Comch, AServerOutOfDescriptorsSleepsAndThenAccepts) {
  Client waiting{engine, device, name};
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  const rlimit none{0, limit.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
  const bool slept = settles();
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
  EXPECT_TRUE(slept);
  EXPECT_EQ(waiting.state(), ContextState::starting);
  connect(waiting);
}

TEST_F(Comch, AChainTellsAnEmptyMessageFromTheEnd) {
  const std::array roomy{memory.filled(1), memory.filled(comch::max_message_bytes)};
  Receive receive{roomy, to_client};
  run(client, Send{});
  client.stop();
  EXPECT_EQ(run(server, receive), Status::ok);
  EXPECT_EQ(receive.message_bytes, 0U);
  EXPECT_EQ(run(server, receive), Status::peer_gone);
}

TEST_F(Comch, AClientDropsAServerThatDoesNotWelcomeIt) {
  const detail::Descriptor listener = comch::listen_at(name + "x");
  for (const Bytes& answer : {Bytes{}, from_hex("09"), from_hex("0101")}) {
    Client misled{engine, device, name + "x"};
    const Log log{misled};
    const detail::Descriptor raw = comch::accept_from(listener.get());
    ASSERT_EQ(comch::send_packet(raw.get(), memory.holding(answer)), Status::ok);
    until([&] { return misled.state() != ContextState::starting; });
    EXPECT_EQ(log.endings, Statuses{Status::corrupt_data});
  }
}

TEST_F(Comch, APeerThatSendsTooMuchAtOnceIsDropped) {
  served.take_messages(server);
  const detail::Descriptor raw = comch::connect_to(name, false);
  ASSERT_EQ(comch::send_packet(raw.get(), memory.filled(comch::max_message_bytes + 1)), Status::ok);
  ASSERT_TRUE(settles());
  EXPECT_EQ(served.endings, Statuses{Status::corrupt_data});
  EXPECT_TRUE(served.messages.empty());
  EXPECT_EQ(run(server, Send{{}, to_client}), Status::ok);
}

TEST_F(Comch, ADescriptorThatAPeerPassesIsClosed) {
  const detail::Descriptor raw = comch::connect_to(name, false);
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe(pipe.data()), 0);
  const detail::Descriptor read_end{pipe[0]};
  char byte = 0;
  iovec piece{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  const msghdr message{.msg_iov = &piece,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  cmsghdr* const rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &pipe[1], sizeof(int));
  ASSERT_EQ(::sendmsg(raw.get(), &message, 0), 1);
  ::close(pipe[1]);

  pollfd closed{.fd = read_end.get()};
  ASSERT_TRUE(settles());
  ASSERT_EQ(::poll(&closed, 1, 0), 0);
  EXPECT_EQ(run(server, Receive{memory.filled(1), served.peers.at(1).connection}), Status::ok);
  EXPECT_EQ(::poll(&closed, 1, 0), 1);
}

}  // namespace
}  // namespace headrace::test::registered
