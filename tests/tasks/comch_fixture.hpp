#pragma once

#include <unistd.h>

#include <string>
#include <vector>

#include "headrace/tasks/comch.hpp"
#include "registered.hpp"

namespace headrace::test::registered {

/// Records a context's events.
struct Log {
  explicit Log(comch::Context& context) {
    context.on_connect([this](const comch::Peer& peer) { peers.push_back(peer); });
    context.on_disconnect([this](const comch::Peer& /*peer*/, Status reason) {
      endings.push_back(reason);
      messages_at_ending = messages.size();
    });
  }
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  void take_messages(comch::Context& context) {
    context.on_message([this](const comch::Peer& /*peer*/, std::span<const std::byte> message) {
      messages.emplace_back(message.begin(), message.end());
    });
  }

  std::vector<comch::Peer> peers;
  std::vector<Bytes> messages;
  std::vector<Status> endings;
  std::size_t messages_at_ending = 0;
};

class ChannelTest : public testing::Test {
 protected:
  template <typename Predicate>
  void until(Predicate done) {
    run_until(engine, done);
  }

  void connect(comch::Client& client) {
    until([&] { return client.state() != ContextState::starting; });
    ASSERT_EQ(client.state(), ContextState::running);
  }

  /// Polls until the engine would sleep, and returns false if it never would.
  bool settles() {
    for (int polls = 0; polls < 1000; ++polls) {
      if (engine.poll() == 0 && engine.arm()) return true;
    }
    return false;
  }

  /// More large messages than a socket holds.
  std::vector<comch::Send> flood(comch::Connection connection, std::size_t count = 20) {
    std::vector<comch::Send> sends;
    sends.reserve(count);
    while (sends.size() < count) {
      sends.emplace_back(memory.holding(random_bytes(100'000, sends.size())), connection);
    }
    return sends;
  }

  const std::string name = "test-" + std::to_string(::getpid());
  const Device device = open_device("cpu");
  Memory memory;
  Engine engine;
};

}  // namespace headrace::test::registered
