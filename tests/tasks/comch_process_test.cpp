// The other end is this program again, in a role that its environment gives it.

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "comch_fixture.hpp"

namespace headrace::test::registered {
namespace {

using Statuses = std::vector<Status>;

constexpr uid_t nobody = 65534;

std::vector<Bytes> last_words() { return {from_text("one"), Bytes{}, from_text("three")}; }

/// Connects or accepts, sends its last words, and suspends itself without having read anything. A
/// server also suspends itself once it listens. A client that is turned away exits with the reason.
int play(std::string_view role, const std::string& name) {
  if (role.ends_with("nobody") && ::setuid(nobody) != 0) return 100;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const bool serves = role.starts_with("server");
  const Device device = open_device("cpu");
  const comch::Config config{.allow_other_users = true};
  Memory memory;
  Engine engine;
  std::unique_ptr<comch::Context> context;
  if (serves) {
    context = std::make_unique<comch::Server>(engine, device, name, config);
    ::raise(SIGSTOP);
  } else {
    context = std::make_unique<comch::Client>(engine, device, name, config);
  }
  const Log log{*context};
  run_until(engine, [&] { return !log.peers.empty() || !log.endings.empty(); });
  if (log.peers.empty()) return static_cast<int>(log.endings.front());
  for (const Bytes& message : last_words()) {
    run(*context, comch::Send{memory.holding(message), log.peers.front().connection});
  }
  return ::raise(SIGSTOP);
}

[[maybe_unused]] const bool is_the_test = [] {
  if (const char* const role = std::getenv("HEADRACE_TEST_COMCH_ROLE")) {
    std::_Exit(play(role, "test-" + std::to_string(::getppid())));
  }
  return true;
}();

class Process {
 public:
  explicit Process(const std::string& role) {
    std::string program = "/proc/self/exe";
    std::string setting = "HEADRACE_TEST_COMCH_ROLE=" + role;
    std::vector<char*> environment{setting.data()};
    for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
    environment.push_back(nullptr);
    const std::array<char*, 2> arguments{program.data(), nullptr};
    if (::posix_spawn(&id_, program.c_str(), nullptr, nullptr, arguments.data(),
                      environment.data()) != 0) {
      throw Error("cannot start the other process");
    }
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill(); }

  pid_t id() const { return id_; }
  void resume() const { ::kill(id_, SIGCONT); }

  /// Runs the engine until the process suspends itself, or exits with the status returned.
  std::optional<Status> wait(Engine& engine) {
    int status = 0;
    while (::waitpid(id_, &status, WNOHANG | WUNTRACED) == 0) {
      engine.run_until([] { return false; }, Clock::now() + std::chrono::milliseconds{1});
    }
    if (WIFSTOPPED(status)) return std::nullopt;
    ended_ = true;
    return static_cast<Status>(WEXITSTATUS(status));
  }

  void kill() {
    if (std::exchange(ended_, true)) return;
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

 private:
  pid_t id_ = 0;
  bool ended_ = false;
};

class ComchProcess : public ChannelTest {
 protected:
  /// Kills the peer while sends wait on it, and before its own messages are read.
  void expect_clean_death(Process& peer, comch::Context& context, Log& log) {
    ASSERT_EQ(peer.wait(engine), std::nullopt);
    until([&] { return !log.peers.empty(); });
    EXPECT_EQ(log.peers.back().process, peer.id());
    std::vector<comch::Send> sends = flood(log.peers.back().connection);
    context.submit(std::span{sends});
    ASSERT_TRUE(settles());
    const std::size_t waiting = context.in_flight();
    ASSERT_GT(waiting, 1U);

    peer.kill();
    until([&] { return context.in_flight() == 0; });
    for (const comch::Send& send : std::span{sends}.last(waiting)) {
      EXPECT_EQ(send.status(), Status::peer_gone);
    }
    EXPECT_TRUE(settles());
    log.take_messages(context);
    until([&] { return !log.endings.empty(); });
    EXPECT_EQ(log.messages, last_words());
    EXPECT_EQ(log.messages_at_ending, 3U);
    EXPECT_EQ(log.endings, Statuses{Status::peer_gone});
  }
};

TEST_F(ComchProcess, AServerOutlivesAClientThatIsKilled) {
  comch::Server server{engine, device, name, {.max_clients = 1}};
  Log log{server};
  Process peer{"client"};
  expect_clean_death(peer, server, log);
  comch::Client next{engine, device, name};
  connect(next);
}

TEST_F(ComchProcess, AClientStopsWhenItsServerIsKilledAndTheNameIsFree) {
  Process peer{"server"};
  ASSERT_EQ(peer.wait(engine), std::nullopt);
  peer.resume();
  comch::Client client{engine, device, name};
  Log log{client};
  expect_clean_death(peer, client, log);
  EXPECT_EQ(client.state(), ContextState::idle);
  const comch::Server successor{engine, device, name};
  client.start();
  connect(client);
}

TEST_F(ComchProcess, ADeadPeersMessagesReachPostedBuffersBeforeItsEnd) {
  comch::Server server{engine, device, name};
  const Log log{server};
  Process peer{"client"};
  ASSERT_EQ(peer.wait(engine), std::nullopt);
  const comch::Connection connection = log.peers.at(0).connection;
  run(server, comch::Send{{}, connection});  // Left unread, which makes the kernel report a reset.
  peer.kill();
  for (const Bytes& message : last_words()) {
    ASSERT_TRUE(settles());
    EXPECT_TRUE(log.endings.empty());
    comch::Receive receive{memory.filled(message.size()), connection};
    EXPECT_EQ(run(server, receive), Status::ok);
    EXPECT_EQ(content(receive.destination), message);
  }
  until([&] { return !log.endings.empty(); });
}

TEST_F(ComchProcess, AClientThatWasNeverAcceptedStops) {
  Process peer{"server"};
  ASSERT_EQ(peer.wait(engine), std::nullopt);
  comch::Client client{engine, device, name};
  const Log log{client};
  ASSERT_TRUE(settles());
  EXPECT_EQ(client.state(), ContextState::starting);
  peer.kill();
  until([&] { return client.state() == ContextState::idle; });
  EXPECT_EQ(log.endings, Statuses{Status::peer_gone});
}

TEST_F(ComchProcess, AServerAdmitsAnotherUserOnlyIfAsked) {
  if (::geteuid() != 0) HEADRACE_SKIP("root", "only root can start another user's process");
  {
    comch::Server server{engine, device, name};
    const Log log{server};
    EXPECT_EQ(Process{"client as nobody"}.wait(engine), Status::access_denied);
    EXPECT_TRUE(log.peers.empty());
  }
  comch::Server server{engine, device, name, {.allow_other_users = true}};
  const Log log{server};
  EXPECT_EQ(Process{"client as nobody"}.wait(engine), std::nullopt);
  EXPECT_EQ(log.peers.at(0).user, nobody);
}

TEST_F(ComchProcess, AClientTrustsAnotherUserOnlyIfAsked) {
  if (::geteuid() != 0) HEADRACE_SKIP("root", "only root can start another user's process");
  Process peer{"server as nobody"};
  ASSERT_EQ(peer.wait(engine), std::nullopt);
  comch::Client trusting{engine, device, name, {.allow_other_users = true}};
  EXPECT_THAT([&] { comch::Client(engine, device, name); }, throws_with("run by user 65534"));
  peer.resume();
  connect(trusting);
}

}  // namespace
}  // namespace headrace::test::registered
