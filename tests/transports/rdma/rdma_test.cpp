#include "headrace/tasks/rdma.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <rdma/rdma_verbs.h>

#include <future>
#include <numeric>

#include "headrace/net/rx_queue.hpp"
#include "headrace/net/tx_queue.hpp"
#include "support/support.hpp"
#include "transports/rdma_bed.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

class Rdma : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = why_no_rdma()) HEADRACE_SKIP("rdma", *reason);
  }

  void await(const std::function<bool()>& condition) {
    bool met = false;
    if (!engine.run_until([&] { return met = met || condition(); }, Clock::now() + 120s)) {
      throw std::runtime_error("timed out");
    }
  }

  Engine engine;
  const Device cpu = open_device("cpu");
};

// The transport.

Bytes joined(const net::Packet& packet) {
  Bytes bytes{packet.head.begin(), packet.head.end()};
  for (const net::Segment segment : packet.rest) {
    bytes.insert(bytes.end(), segment.begin(), segment.end());
  }
  return bytes;
}

class RdmaStream : public Rdma {
 protected:
  void listen(const std::string& query, const net::RxOptions& options) {
    rx = net::open_rx_queue(engine, cpu, rdma_source(query), options);
  }

  std::unique_ptr<net::TxQueue> connect(std::size_t packet_bytes) {
    return net::open_tx_queue(engine, rx->report().source, {.packet_bytes = packet_bytes});
  }

  Status flush(net::TxQueue& tx) {
    Status status = Status::again;
    await([&] { return (status = tx.flush()) != Status::again; });
    return status;
  }

  void send(net::TxQueue& tx, std::span<const std::byte> message) {
    net::Frame frame;
    await([&] { return tx.acquire({&frame, 1}).status != Status::again; });
    ASSERT_GE(frame.size(), message.size()) << tx.report().failure;
    std::ranges::copy(message, frame.begin());
    frame = frame.first(message.size());
    tx.send({&frame, 1});
  }

  Status receive(net::Packet& packet) {
    Status status = Status::again;
    await([&] { return (status = rx->receive({&packet, 1}).status) != Status::again; });
    return status;
  }

  std::unique_ptr<net::RxQueue> rx;
};

TEST_F(RdmaStream, MessagesOfEverySizeLieInOrderWithTheirPayloadsAligned) {
  constexpr std::size_t header = 28;
  for (const std::string query : {"", "?split=host", "?split=device"}) {
    SCOPED_TRACE(query);
    listen(query, {.pool_bytes = 1 << 16, .packet_bytes = 5000, .header_bytes = header});
    EXPECT_TRUE(rx->lends());
    EXPECT_EQ(rx->payload_pool() != nullptr, !query.empty());
    auto tx = connect(5000);
    const std::array<std::size_t, 6> sizes{5000, 0, 1, header, header + 1, 4097};
    for (const std::size_t size : sizes) send(*tx, random_bytes(size, size));
    tx->stop();
    EXPECT_EQ(tx->sent(), sizes.size());

    std::array<net::Packet, sizes.size()> packets;
    for (net::Packet& packet : packets) ASSERT_EQ(receive(packet), Status::ok);
    const std::byte* last = nullptr;
    for (std::size_t index = 0; const net::Packet& packet : packets) {
      const std::size_t size = sizes[index++];
      EXPECT_EQ(joined(packet), random_bytes(size, size));
      EXPECT_EQ(packet.wire_bytes, size);
      EXPECT_EQ(packet.head.size(), query.empty() ? size : std::min(size, header));
      EXPECT_EQ(packet.destination.port, rx->report().figures.at("port"));
      EXPECT_GT(packet.head.data(), std::exchange(last, packet.head.data()));
      if (size <= header) continue;
      const std::byte* const payload = query.empty() ? &packet.head[header] : packet.rest[0].data();
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(payload) % 256, 0U);
    }
    EXPECT_EQ(receive(packets[0]), Status::end_of_stream);
  }
}

TEST_F(RdmaStream, TheLargestMessageArrivesSplit) {
  constexpr std::size_t largest = (16 << 20) + (64 << 10);
  listen("?split=host", {.packet_bytes = largest, .header_bytes = 64});
  Bytes message(largest);
  const auto words = reinterpret_cast<std::uint64_t*>(message.data());
  std::iota(words, words + largest / 8, 1);
  const auto tx = connect(largest);
  send(*tx, message);
  net::Packet packet;
  ASSERT_EQ(receive(packet), Status::ok);
  ASSERT_EQ(packet.wire_bytes, largest);
  EXPECT_EQ(std::memcmp(packet.head.data(), message.data(), 64), 0);
  EXPECT_EQ(std::memcmp(packet.rest[0].data(), &message[64], largest - 64), 0);
  EXPECT_THAT([&] { connect(largest + 1); }, throws_with("at most 16842752"));
  EXPECT_THAT([&] { listen("?message=17M", {}); }, throws_with("1 to 16842752"));
}

TEST_F(RdmaStream, ASenderEndsCleanlyWhileTheReceiverHoldsEveryBuffer) {
  listen("", {.pool_bytes = 0, .packet_bytes = 100});
  auto tx = connect(100);
  std::vector<net::Packet> held(rx->report().figures.at("buffers"));
  for (net::Packet& packet : held) {
    send(*tx, random_bytes(100, 1));
    ASSERT_EQ(receive(packet), Status::ok);
  }
  ASSERT_EQ(flush(*tx), Status::ok);
  net::Frame frame;
  net::Packet packet;
  EXPECT_EQ(tx->acquire({&frame, 1}).status, Status::again);
  EXPECT_EQ(receive(packet), Status::no_buffers);
  tx.reset();
  rx->release({&held[0].token, 1});
  EXPECT_EQ(receive(packet), Status::end_of_stream);
}

TEST_F(RdmaStream, AnIdleConnectionOutlastsItsProbes) {
  listen("", {.packet_bytes = 100});
  const auto tx = connect(100);
  ASSERT_EQ(flush(*tx), Status::ok);
  net::Packet packet;
  const auto disturbed = [&] {
    return tx->flush() != Status::ok || rx->receive({&packet, 1}).status != Status::again;
  };
  EXPECT_FALSE(engine.run_until(disturbed, Clock::now() + 2500ms));
  send(*tx, random_bytes(100, 1));
  EXPECT_EQ(receive(packet), Status::ok);
}

TEST_F(RdmaStream, OthersAreToldWhyTheyAreRefusedAndAStoppedReceiverFailsItsSender) {
  listen("?message=200", {.packet_bytes = 100});
  const rdma::Client client{engine, cpu, rx->report().source};
  await([&] { return client.state() == ContextState::idle; });
  EXPECT_THAT(client.failure(), HasSubstr("RDMA tasks"));

  const auto first = connect(200);
  ASSERT_EQ(flush(*first), Status::ok);
  const auto second = connect(200);
  net::Packet packet;
  await([&] {
    return rx->receive({&packet, 1}).status != Status::again || second->flush() != Status::again;
  });
  EXPECT_THAT(second->report().failure, HasSubstr("takes one peer"));
  EXPECT_EQ(rx->report().warnings.size(), 2U);

  net::Frame frame;
  await([&] { return first->acquire({&frame, 1}).status == Status::ok; });
  rx->stop();
  for (const auto deadline = Clock::now() + 120s; first->acquire({&frame, 1}).count != 0;) {
    ASSERT_LT(Clock::now(), deadline);
    engine.wait(Clock::now() + 1ms);
  }
  EXPECT_THAT(first->report().failure, HasSubstr("closed the connection"));
}

TEST_F(RdmaStream, BadAddressesAreRefused) {
  listen("", {});
  const std::string taken = rx->report().source;
  const auto receiving = [&](const std::string& uri) {
    return [this, uri] {
      net::open_rx_queue(engine, cpu, uri, {.packet_bytes = 8, .header_bytes = 8});
    };
  };
  const auto sending = [&](const std::string& uri) {
    return [this, uri] { net::open_tx_queue(engine, uri, {.packet_bytes = 8}); };
  };
  EXPECT_THAT(receiving(taken), throws_with("in use"));
  EXPECT_THAT(receiving("rdma://127.0.0.1:0"), throws_with("on no RDMA device", "rdma link"));
  EXPECT_THAT(receiving(rdma_source("?local=" + rdma_host())), throws_with("unknown option"));
  EXPECT_THAT(receiving(rdma_source("?split=host")), throws_with("header of 8"));
  EXPECT_THAT(sending(rdma_source()), throws_with("only for listening"));
  EXPECT_THAT(sending(taken + "?local=127.0.0.1"), throws_with("127.0.0.1 is on no RDMA device"));
  EXPECT_THAT(sending(fmt::format("rdma://127.0.0.1:{}", rx->report().figures.at("port"))),
              throws_with("no RDMA device"));
}

/// A sender written from docs/transports/rdma.md with librdmacm's blocking calls. It ignores the
/// sizes, and never says that it has ended. Returns the verdict.
int send_by_hand(std::uint16_t port, std::array<std::uint8_t, 32> greeting,
                 const std::vector<std::size_t>& sizes) {
  const auto must = [](bool held) {
    if (!held) throw std::system_error(errno, std::generic_category());
  };
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  ::inet_pton(AF_INET, rdma_host().c_str(), &address.sin_addr);
  rdma_addrinfo target{.ai_family = AF_INET,
                       .ai_qp_type = IBV_QPT_RC,
                       .ai_port_space = RDMA_PS_TCP,
                       .ai_dst_len = sizeof address,
                       .ai_dst_addr = reinterpret_cast<sockaddr*>(&address)};
  ibv_qp_init_attr queues{.cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  rdma_cm_id* id = nullptr;
  must(::rdma_create_ep(&id, &target, nullptr, &queues) == 0);
  const std::unique_ptr<rdma_cm_id, void (*)(rdma_cm_id*)> owner{id, ::rdma_destroy_ep};
  must(::rdma_post_recvv(id, nullptr, nullptr, 0) == 0);
  rdma_conn_param request{
      .private_data = greeting.data(), .private_data_len = 32, .retry_count = 7};
  const bool accepted = ::rdma_connect(id, &request) == 0;
  const int verdict = static_cast<const std::uint8_t*>(id->event->param.conn.private_data)[6];
  if (!accepted) return verdict;

  ibv_wc completion{};
  must(::rdma_get_recv_comp(id, &completion) == 1);
  EXPECT_EQ(ntohl(completion.imm_data), 1024U);
  for (const std::size_t size : sizes) {
    Bytes message = random_bytes(size, size);
    ibv_mr* const memory = ::rdma_reg_msgs(id, message.data(), size);
    must(memory != nullptr && ::rdma_post_send(id, nullptr, message.data(), size, memory, 0) == 0);
    must(::rdma_get_send_comp(id, &completion) == 1);
    ::rdma_dereg_mr(memory);
  }
  return verdict;
}

TEST_F(RdmaStream, EveryFieldOfAGreetingIsCheckedAndALiarLosesNothingThatArrived) {
  listen("", {.packet_bytes = 100});
  const auto port = static_cast<std::uint16_t>(rx->report().figures.at("port"));
  const auto greet = [&](std::size_t offset, std::uint8_t value, std::vector<std::size_t> sizes) {
    std::array<std::uint8_t, 32> greeting{'H', 'R', 'D', 'M', 1, 1, 0, 0, 0, 0, 0, 100};
    greeting[offset] = value;
    auto verdict = std::async(std::launch::async, send_by_hand, port, greeting, sizes);
    while (verdict.wait_for(1ms) != std::future_status::ready) engine.poll();
    return verdict.get();
  };
  constexpr std::array<std::pair<std::size_t, std::uint8_t>, 11> flaws{{{0, 'X'},
                                                                        {4, 2},
                                                                        {5, 3},
                                                                        {6, 1},
                                                                        {6, 9},
                                                                        {7, 1},
                                                                        {8, 2},
                                                                        {11, 0},
                                                                        {15, 1},
                                                                        {23, 8},
                                                                        {31, 1}}};
  for (const auto& [offset, value] : flaws) EXPECT_EQ(greet(offset, value, {}), 2) << offset;
  EXPECT_EQ(greet(11, 101, {}), 4);
  EXPECT_EQ(rx->report().figures.at("refused_connections"), flaws.size() + 1);
  EXPECT_EQ(rx->report().warnings.size(), 8U);

  ASSERT_EQ(greet(11, 100, {100, 99, 101}), 1);
  net::Packet packet;
  for (const std::size_t size : {100, 99}) {
    ASSERT_EQ(receive(packet), Status::ok);
    EXPECT_EQ(joined(packet), random_bytes(size, size));
  }
  EXPECT_EQ(receive(packet), Status::io_failed);
  EXPECT_THAT(rx->report().failure, HasSubstr("cut short after 2 messages"));
}

// The tasks.

constexpr rdma::Permissions everything{.read = true, .write = true, .atomic = true};

class RdmaTasks : public Rdma {
 protected:
  static constexpr std::size_t size = 20'000;

  void SetUp() override {
    Rdma::SetUp();
    if (IsSkipped() || HasFailure()) return;
    server.emplace(engine, cpu, rdma_source());
    client.emplace(engine, cpu, server->address(), rdma::Config{.depth = 48});
    server->register_region(theirs);
    client->register_region(ours);
    EXPECT_EQ(server->state(), ContextState::starting);
    await_both(ContextState::running);
  }

  void await_both(ContextState state) {
    await([&] { return client->state() == state && server->state() == state; });
  }

  void reconnect() {
    await_both(ContextState::idle);
    server->start();
    client->start();
    await_both(ContextState::running);
  }

  Status run(rdma::Task&& task) { return run(task); }
  Status run(rdma::Task& task) {
    client->submit(task);
    await([&] { return task.done(); });
    return task.status();
  }

  static Bytes content(const Buffer& buffer) {
    return {buffer.data(), buffer.data() + buffer.size_bytes()};
  }

  const Region ours = Region::allocate(size, cpu, MemoryKind::host);
  const Region theirs = Region::allocate(size, cpu, MemoryKind::host);
  std::optional<rdma::Server> server;
  std::optional<rdma::Client> client;
};

TEST_F(RdmaTasks, ADescriptorCrossesTheConnectionAndChainsAreWrittenAndRead) {
  // Not at the start of a page.
  Bytes memory(size + 1);
  const Region exported{std::span{memory}.subspan(1), cpu};
  const rdma::Export offer = server->export_region(exported, {.read = true, .write = true});
  theirs.buffer().write(offer.descriptor());
  rdma::Send send{theirs.buffer(0, sizeof(rdma::Descriptor)), 0x01020304};
  server->submit(send);
  rdma::Receive receive{ours.buffer()};
  ASSERT_EQ(run(receive), Status::ok);
  EXPECT_EQ(receive.message_bytes, sizeof(rdma::Descriptor));
  EXPECT_EQ(receive.immediate, 0x01020304U);
  rdma::Descriptor descriptor;
  ours.buffer().read(descriptor);

  const Bytes data = random_bytes(size, 1);
  ours.buffer().write(data);
  const std::array scattered{ours.buffer(10'000, 9000), Buffer{}, ours.buffer(3, 997)};
  ASSERT_EQ(run(rdma::Write{scattered, {descriptor, size - 9997}}), Status::ok);
  Bytes expected(size + 1 - 9997);
  expected.insert(expected.end(), &data[10'000], &data[19'000]);
  expected.insert(expected.end(), &data[3], &data[1000]);
  EXPECT_EQ(memory, expected);

  ours.buffer().write(Bytes(size));
  ASSERT_EQ(run(rdma::Read{{descriptor, size - 9997}, scattered}), Status::ok);
  EXPECT_EQ(content(scattered[0]), Bytes(&data[10'000], &data[19'000]));
  EXPECT_EQ(content(scattered[2]), Bytes(&data[3], &data[1000]));
  EXPECT_EQ(content(ours.buffer(1000, 9000)), Bytes(9000));

  await([&] { return send.done(); });
  send = rdma::Send{};
  server->submit(send);
  ASSERT_EQ(run(receive), Status::ok);
  EXPECT_EQ(receive.message_bytes, 0U);
  EXPECT_EQ(receive.immediate, std::nullopt);
  await([&] { return send.done(); });
}

TEST_F(RdmaTasks, OnlyAWriteWithAnImmediateCompletesAReceive) {
  const rdma::Export offer = server->export_region(theirs, {.write = true});
  const Bytes data = random_bytes(size, 1);
  ours.buffer().write(data);
  rdma::Receive receive{theirs.buffer(0, 10)};
  server->submit(receive);
  ASSERT_EQ(run(rdma::Write{ours.buffer(10, 90), {offer.descriptor(), 10}}), Status::ok);
  ASSERT_EQ(run(rdma::Write{ours.buffer(100, size - 100), {offer.descriptor(), 100}, 0x01020304}),
            Status::ok);
  await([&] { return receive.done(); });
  ASSERT_EQ(receive.status(), Status::ok);
  EXPECT_EQ(receive.immediate, 0x01020304U);
  EXPECT_EQ(receive.written_bytes, size - 100);
  EXPECT_EQ(receive.message_bytes, 0U);
  EXPECT_EQ(content(theirs.buffer(0, 10)), Bytes(10));
  EXPECT_EQ(content(theirs.buffer(10, size - 10)), Bytes(data.begin() + 10, data.end()));

  // An empty one, which comes before its receive, can be told from an empty message.
  rdma::Write bell{{}, {offer.descriptor()}, 0};
  client->submit(bell);
  server->submit(receive);
  await([&] { return bell.done() && receive.done(); });
  EXPECT_EQ(bell.status(), Status::ok);
  EXPECT_EQ(receive.immediate, 0U);
  EXPECT_EQ(receive.written_bytes, 0U);
  server->submit(receive);
  ASSERT_EQ(run(rdma::Send{{}, 0}), Status::ok);
  await([&] { return receive.done(); });
  EXPECT_EQ(receive.written_bytes, std::nullopt);
}

TEST_F(RdmaTasks, EachAtomicGetsItsOwnPreviousValue) {
  const rdma::Export offer = server->export_region(theirs, {.atomic = true});
  const rdma::Remote word{offer.descriptor(), 16};
  std::vector<rdma::FetchAdd> adds(48, rdma::FetchAdd{word, 3});
  std::uint64_t expected = 0;
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(client->submit(std::span{adds}), adds.size());
    await([&] { return client->in_flight() == 0; });
    for (const rdma::FetchAdd& add : adds) {
      ASSERT_EQ(add.status(), Status::ok);
      EXPECT_EQ(add.previous, std::exchange(expected, expected + 3));
    }
  }
  rdma::CompareSwap miss{word, 287, 1};
  rdma::CompareSwap hit{word, 288, 0x0102030405060708};
  for (rdma::CompareSwap* const swap : {&miss, &hit}) {
    ASSERT_EQ(run(*swap), Status::ok);
    EXPECT_EQ(swap->previous, 288U);
  }
  EXPECT_EQ(reinterpret_cast<std::uint64_t*>(theirs.buffer().data())[2], hit.desired);
}

TEST_F(RdmaTasks, FaultyTasksAreCaughtBeforeTheyBreakTheConnection) {
  const rdma::Export all = server->export_region(theirs, everything);
  const rdma::Export readable = server->export_region(theirs, {.read = true});
  const rdma::Export writable = server->export_region(theirs, {.write = true});
  const rdma::Remote start{all.descriptor()};
  const Buffer eight = ours.buffer(0, 8);
  eight.write(random_bytes(8, 1));
  EXPECT_EQ(run(rdma::Write{eight, {all.descriptor(), size - 7}}), Status::out_of_bounds);
  EXPECT_EQ(run(rdma::Read{{all.descriptor(), UINT64_MAX - 3}, eight}), Status::out_of_bounds);
  EXPECT_EQ(run(rdma::FetchAdd{{all.descriptor(), size}}), Status::out_of_bounds);
  EXPECT_EQ(run(rdma::FetchAdd{{all.descriptor(), 4}}), Status::misaligned);
  EXPECT_EQ(run(rdma::Write{eight, {readable.descriptor()}}), Status::access_denied);
  EXPECT_EQ(run(rdma::Read{{writable.descriptor()}, eight}), Status::access_denied);
  EXPECT_EQ(run(rdma::CompareSwap{{writable.descriptor()}, 0, 1}), Status::access_denied);
  EXPECT_EQ(run(rdma::Send{theirs.buffer()}), Status::not_registered);

  std::vector<Buffer> segments(rdma::max_segments + 1, eight);
  EXPECT_EQ(run(rdma::Write{segments, start}), Status::too_large);
  segments.resize(2);
  EXPECT_EQ(run(rdma::Receive{segments}), Status::invalid_argument);

  for (std::size_t index = 0; index < sizeof(rdma::Descriptor); ++index) {
    rdma::Descriptor changed = all.descriptor();
    changed[index] ^= std::byte{1};
    EXPECT_EQ(run(rdma::Write{eight, {changed}}), Status::forged_export) << index;
  }
  const rdma::Export own = client->export_region(ours, everything);
  EXPECT_EQ(run(rdma::Write{eight, {own.descriptor()}}), Status::forged_export);
  EXPECT_EQ(run(rdma::FetchAdd{}), Status::forged_export);
  EXPECT_EQ(content(theirs.buffer()), Bytes(size));

  Bytes constant = random_bytes(8, 2);
  const Region fixed{constant, cpu, Access::read_only};
  client->register_region(fixed);
  EXPECT_EQ(run(rdma::Read{start, fixed.buffer()}), Status::access_denied);
  EXPECT_EQ(run(rdma::Write{fixed.buffer(), start}), Status::ok);
  EXPECT_EQ(run(rdma::Read{{readable.descriptor()}, eight}), Status::ok);
  EXPECT_EQ(content(eight), constant);
  EXPECT_THAT([&] { return client->export_region(fixed, everything); }, throws_with("read-only"));
  EXPECT_THAT([&] { return client->export_region(ours, {}); }, throws_with("no permissions"));
  client.reset();  // Before `constant` is freed.
}

TEST_F(RdmaTasks, AWithdrawnExportIsStaleAndOthersServeTheNextConnection) {
  rdma::Export withdrawn = server->export_region(theirs, everything);
  withdrawn.withdraw();
  const rdma::Export kept = server->export_region(theirs, everything);
  ours.buffer().write(random_bytes(size, 1));
  EXPECT_EQ(run(rdma::Write{ours.buffer(), {withdrawn.descriptor()}}), Status::stale_export);
  reconnect();
  EXPECT_EQ(run(rdma::FetchAdd{{withdrawn.descriptor()}}), Status::stale_export);
  reconnect();
  EXPECT_EQ(content(theirs.buffer()), Bytes(size));
  EXPECT_EQ(run(rdma::Write{ours.buffer(), {kept.descriptor()}}), Status::ok);
  EXPECT_EQ(content(theirs.buffer()), content(ours.buffer()));
}

TEST_F(RdmaTasks, AMessageThatDoesNotFitFailsBothEnds) {
  rdma::Receive receive{theirs.buffer(0, 10)};
  server->submit(receive);
  ours.buffer().write(random_bytes(size, 1));
  EXPECT_EQ(run(rdma::Send{ours.buffer(0, 11)}), Status::destination_too_small);
  await_both(ContextState::idle);
  EXPECT_EQ(receive.status(), Status::destination_too_small);
  EXPECT_EQ(content(theirs.buffer(10, 10)), Bytes(10));
}

TEST_F(RdmaTasks, StoppingCancelsOwnTasksAndThePeersFindItGone) {
  // Neither send has a receive to meet.
  std::array<rdma::Send, 2> sends{rdma::Send{theirs.buffer()}, rdma::Send{ours.buffer()}};
  int callbacks = 0;
  for (rdma::Send& send : sends) send.on_done([&](Task&) { ++callbacks; });
  server->submit(sends[0]);
  client->submit(sends[1]);
  server->stop();
  await_both(ContextState::idle);
  EXPECT_EQ(sends[0].status(), Status::cancelled);
  EXPECT_EQ(sends[1].status(), Status::peer_gone);
  EXPECT_EQ(callbacks, 2);
  EXPECT_EQ(server->failure(), "");
  EXPECT_EQ(client->submit(sends[1]), Status::not_running);

  client->start();
  await_both(ContextState::idle);
  EXPECT_THAT(client->failure(), HasSubstr("nobody is listening"));

  reconnect();
  rdma::Receive receive{theirs.buffer()};
  server->submit(receive);
  client.reset();
  await([&] { return receive.done(); });
  EXPECT_EQ(receive.status(), Status::peer_gone);
  EXPECT_THAT(server->failure(), AllOf(HasSubstr("closed"), HasSubstr("died")));
}

TEST_F(RdmaTasks, BadSettingsAreRefused) {
  EXPECT_THAT([&] { rdma::Server(engine, cpu, rdma_host()); }, throws_with("rdma://HOST:PORT"));
  for (const std::size_t depth : {std::size_t{0}, SIZE_MAX}) {
    EXPECT_THAT([&] { rdma::Server(engine, cpu, rdma_source(), {depth}); }, throws_with("depth"));
  }
}

}  // namespace
}  // namespace headrace::test
