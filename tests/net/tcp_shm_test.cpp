#include <arpa/inet.h>
#include <poll.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <deque>
#include <random>

#include "core/mapping.hpp"
#include "core/unix_socket.hpp"
#include "headrace/net/rx_queue.hpp"
#include "headrace/net/tx_queue.hpp"
#include "net/shm/wire.hpp"
#include "support/support.hpp"

// What the conformance suite and tests/cli/test_tcp_shm.py cannot show.
namespace headrace::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class BothEnds : public testing::Test {
 protected:
  void listen(const std::string& source, const net::RxOptions& options) {
    rx = net::open_rx_queue(engine, open_device("cpu"), source, options);
  }

  void connect(std::size_t packet_bytes) {
    tx = net::open_tx_queue(engine, rx->report().source, {.packet_bytes = packet_bytes});
  }

  /// Adds one batch to `packets`.
  Status receive() {
    std::array<net::Packet, 16> batch;
    const auto [status, count] = rx->receive(batch);
    packets.insert(packets.end(), batch.begin(), batch.begin() + static_cast<int>(count));
    return status;
  }

  Status receive_to_the_end() {
    Status status = Status::ok;
    engine.run_until(
        [&] {
          while ((status = receive()) == Status::ok) {
          }
          return status != Status::again;
        },
        deadline);
    return status;
  }

  /// Empty if the sender fails.
  net::Frame acquire() {
    net::Frame frame;
    engine.run_until(
        [&] {
          if (rx) receive();
          return tx->acquire({&frame, 1}).status != Status::again;
        },
        deadline);
    return frame;
  }

  void send(std::size_t bytes, std::byte value) {
    const net::Frame frame = acquire();
    ASSERT_GE(frame.size(), bytes);
    std::ranges::fill(frame, value);
    tx->send(std::array{frame.first(bytes)});
  }

  Bytes content(std::size_t packet) const {
    return {packets.at(packet).head.begin(), packets.at(packet).head.end()};
  }

  const Clock::time_point deadline = Clock::now() + 120s;
  Engine engine;
  std::unique_ptr<net::RxQueue> rx;
  std::unique_ptr<net::TxQueue> tx;
  std::deque<net::Packet> packets;
};

class Tcp : public BothEnds {
 protected:
  detail::Descriptor connect_plainly() const {
    detail::Descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    const sockaddr_in address{AF_INET, htons(port()), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
    return socket;
  }

  std::uint16_t port() const { return static_cast<std::uint16_t>(rx->report().figures.at("port")); }
};

TEST_F(Tcp, FramesAreWholeHoweverTheStreamIsCutAndHeld) {
  const Bytes noise = random_bytes(1'000'003, 1);
  std::minstd_rand random{2};
  const std::array<std::array<std::size_t, 3>, 6> cases{{
      // The frame, the longest write, and how many frames.
      {1, 7, 2000},
      {69, 3, 100},
      {69, 100'000, 20'000},
      {8256, 20'000, 1000},
      {300'001, 900'000, 40},
      {(16 << 20) + 64, 900'000, 6},
  }};
  for (const auto& [frame_bytes, longest_write, frames] : cases) {
    SCOPED_TRACE(frame_bytes);
    listen("tcp://127.0.0.1:0", {.pool_bytes = 1, .packet_bytes = 5, .frame_bytes = frame_bytes});
    detail::Descriptor peer = connect_plainly();
    std::size_t unwritten = frames * frame_bytes;
    std::size_t written = 0;
    std::size_t checked = 0;
    for (Status status = Status::ok; status != Status::end_of_stream || !packets.empty();) {
      ASSERT_LT(Clock::now(), deadline);
      const std::size_t at = written % noise.size();
      const std::size_t piece =
          std::min({1 + random() % longest_write, unwritten, noise.size() - at});
      const ssize_t bytes =
          std::max<ssize_t>(::send(peer.get(), &noise[at], piece, MSG_DONTWAIT), 0);
      written += bytes;
      if ((unwritten -= bytes) == 0) peer = {};

      status = receive();
      ASSERT_NE(status, Status::io_failed) << rx->report().failure;
      // Frames are checked late, so that one that was written over shows.
      if (status == Status::ok || status == Status::again) continue;
      for (std::size_t count = 1 + random() % 50; count != 0 && !packets.empty(); --count) {
        ASSERT_EQ(packets.front().head.size(), frame_bytes);
        for (net::Segment rest = packets.front().head; !rest.empty();) {
          const std::size_t run = std::min(rest.size(), noise.size() - checked % noise.size());
          ASSERT_EQ(std::memcmp(rest.data(), &noise[checked % noise.size()], run), 0) << checked;
          rest = rest.subspan(run);
          checked += run;
        }
        rx->release({&packets.front().token, 1});
        packets.pop_front();
      }
    }
    EXPECT_EQ(checked, frames * frame_bytes);
  }
}

TEST_F(Tcp, FramesLieCloseTogetherAndHaveTheirAddresses) {
  listen("tcp://127.0.0.1:0", {.packet_bytes = 100});
  connect(100);
  for (int packet = 0; packet < 50; ++packet) send(100, std::byte{1});
  tx.reset();
  ASSERT_EQ(receive_to_the_end(), Status::end_of_stream);
  ASSERT_EQ(packets.size(), 50U);
  for (std::size_t at = 1; at < packets.size(); ++at) {
    EXPECT_THAT(packets[at].head.data() - packets[at - 1].head.data(),
                testing::AllOf(testing::Ge(100), testing::Lt(164)));
  }
  EXPECT_EQ(packets[0].destination.port, port());
  EXPECT_EQ(packets[0].sender.address[12], 127);
}

TEST_F(Tcp, AFrameThatIsCutIsPaddedSoThatTheNextStartsRight) {
  listen("tcp://127.0.0.1:0", {.packet_bytes = 2});
  connect(2);
  send(1, std::byte{7});
  send(2, std::byte{8});
  tx.reset();
  ASSERT_EQ(receive_to_the_end(), Status::end_of_stream);
  EXPECT_EQ(content(0), (Bytes{std::byte{7}, std::byte{0}}));
  EXPECT_EQ(content(1), Bytes(2, std::byte{8}));
}

TEST_F(Tcp, NeedsTheFramesSize) {
  EXPECT_THAT([&] { listen("tcp://127.0.0.1:0", {}); }, throws_with("frame_bytes"));
}

class Shm : public BothEnds {
 protected:
  /// Takes the ring as a sender would, to write what it likes on the board.
  net::shm::Board& attach_by_hand() {
    EXPECT_TRUE(detail::connect_unix(socket.get(), name.socket));
    EXPECT_EQ(receive(), Status::again);
    net::shm::Welcome welcome;
    std::array<detail::Descriptor, detail::max_attached_files> files;
    detail::receive_with_files(socket.get(), std::as_writable_bytes(std::span{&welcome, 1}), files);
    EXPECT_NE(::ftruncate(files[net::shm::frames_file].get(), 0), 0);
    board_memory =
        detail::map_file(files[net::shm::board_file].get(),
                         net::shm::Board::size_bytes(welcome.frames), Access::read_write);
    auto& board = *reinterpret_cast<net::shm::Board*>(board_memory.get());
    board.sender.presence = net::shm::Presence::present;
    return board;
  }

  /// Four frames of 64 bytes.
  void listen_small() { listen(name.text, {.pool_bytes = 1, .packet_bytes = 64}); }

  const net::shm::Name name{net::Uri{"shm://test-" + std::to_string(::getpid())}};
  detail::Descriptor socket = detail::open_unix_socket();
  std::shared_ptr<std::byte> board_memory;
};

TEST_F(Shm, TheSendersFramesAreTheReceiversPackets) {
  listen(name.text + "?frame=1K", {});
  connect(1000);
  const net::Frame frame = acquire();
  tx->send(std::array{frame.first(1)});
  send(0, std::byte{2});
  send(1000, std::byte{3});
  frame[0] = std::byte{9};
  tx.reset();
  ASSERT_EQ(receive_to_the_end(), Status::end_of_stream);
  EXPECT_EQ(content(0), Bytes{std::byte{9}});
  EXPECT_EQ(content(1), Bytes{});
  EXPECT_EQ(content(2), Bytes(1000, std::byte{3}));
  EXPECT_EQ(packets[2].head.data(), rx->pool().buffer().data() + 2048);
}

TEST_F(Shm, ASenderSleepsUntilTheOldestFrameIsFree) {
  listen_small();
  Engine senders;
  tx = net::open_tx_queue(senders, name.text, {.packet_bytes = 64});
  receive();
  for (int packet = 0; packet < 4; ++packet) send(64, std::byte{1});
  receive();
  rx->release({&packets.at(1).token, 1});
  net::Frame frame;
  do {
    ASSERT_EQ(tx->acquire({&frame, 1}).status, Status::again);
  } while (!senders.arm());
  rx->release({&packets.at(0).token, 1});
  pollfd woken{.fd = senders.descriptor(), .events = POLLIN};
  EXPECT_EQ(::poll(&woken, 1, 60'000), 1);
  EXPECT_EQ(tx->acquire({&frame, 1}).status, Status::ok);
  tx.reset();
}

TEST_F(Shm, ARestartedReceiverWaitsForItsOldSenderToLetGo) {
  listen_small();
  connect(64);
  const net::Frame stale = acquire();
  const std::unique_ptr<net::TxQueue> old = std::move(tx);
  rx->stop();
  engine.poll();
  rx->start();
  connect(64);
  net::Frame frame;
  for (int round = 0; round < 3; ++round) receive();
  EXPECT_EQ(tx->acquire({&frame, 1}).status, Status::again);

  old->send(std::array{stale});
  EXPECT_EQ(old->flush(), Status::io_failed);
  EXPECT_THAT(old->report().failure, HasSubstr("has stopped"));
  send(5, std::byte{2});
  tx.reset();
  ASSERT_EQ(receive_to_the_end(), Status::end_of_stream);
  ASSERT_EQ(packets.size(), 1U);
  EXPECT_EQ(content(0), Bytes(5, std::byte{2}));
}

TEST_F(Shm, ALengthPastTheFrameEndsTheStreamAfterTheGoodPackets) {
  listen_small();
  net::shm::Board& board = attach_by_hand();
  board.lengths()[0] = 64;
  board.lengths()[1] = 65;
  board.sender.count = 3;
  EXPECT_EQ(receive_to_the_end(), Status::io_failed);
  EXPECT_EQ(packets.size(), 1U);
  EXPECT_THAT(rx->report().failure, HasSubstr("length"));
}

TEST_F(Shm, ACountThatGoesBackOrOverHeldFramesEndsTheStream) {
  for (const std::uint64_t count : {std::uint64_t{1}, std::uint64_t{5}, ~std::uint64_t{0}}) {
    listen_small();
    socket = detail::open_unix_socket();
    packets.clear();
    net::shm::Board& board = attach_by_hand();
    board.sender.count = 2;
    ASSERT_EQ(receive(), Status::ok);
    board.sender.count = count;
    EXPECT_EQ(receive_to_the_end(), Status::io_failed);
    EXPECT_EQ(packets.size(), 2U);
    EXPECT_THAT(rx->report().failure, HasSubstr("count"));
  }
}

TEST_F(Shm, ASenderRefusesARingThatCouldFaultIt) {
  const detail::Descriptor listener = detail::listen_unix(name.socket);
  const detail::Memory sealed = detail::allocate_pages(4096, {.shareable = true});
  auto& board = *reinterpret_cast<net::shm::Board*>(sealed.bytes.data());
  board.receiver.presence = net::shm::Presence::present;
  const detail::Descriptor unsealed{::memfd_create("test", MFD_CLOEXEC)};
  ASSERT_EQ(::ftruncate(unsealed.get(), 4096), 0);
  const auto failure_with = [&](const net::shm::Welcome& welcome, int frames_file) {
    tx = net::open_tx_queue(engine, name.text, {.packet_bytes = 64});
    const detail::Descriptor connection = detail::accept_unix(listener.get());
    const std::array files{sealed.file.get(), frames_file};
    detail::send_with_files(connection.get(), std::as_bytes(std::span{&welcome, 1}),
                            std::span{files}.first(frames_file < 0 ? 1 : 2));
    acquire();
    return tx->report().failure;
  };
  const net::shm::Welcome good{.frames = 4, .frame_bytes = 1024};
  const auto malformed = HasSubstr("malformed");
  EXPECT_EQ(failure_with(good, sealed.file.get()), "");
  EXPECT_THAT(failure_with(good, unsealed.get()), malformed);
  EXPECT_THAT(failure_with(good, -1), malformed);
  EXPECT_THAT(failure_with({.frames = 5, .frame_bytes = 1024}, sealed.file.get()), malformed);
  EXPECT_THAT(failure_with({.frames = 0, .frame_bytes = 1024}, sealed.file.get()), malformed);
  board.receiver.count = 1;
  EXPECT_THAT(failure_with(good, sealed.file.get()), malformed);
}

}  // namespace
}  // namespace headrace::test
