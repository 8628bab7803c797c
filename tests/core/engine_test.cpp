#include "headrace/core/engine.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "core/system.hpp"
#include "headrace/core/context.hpp"
#include "support/support.hpp"

namespace headrace {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using enum ContextState;

/// Reached only if a wake-up is lost.
Clock::time_point far_off() { return Clock::now() + 30s; }

/// Has work when its descriptor is signalled, and when its alarm is due.
class Probe : public Context {
 public:
  explicit Probe(Engine& engine, ContextState initial = running) : Context(engine, initial) {}
  using Context::set_running;

  void signal() const { ::eventfd_write(event_.get(), 1); }

  Clock::time_point alarm = never;
  std::function<void()> on_work;
  int polls = 0;
  int works = 0;
  int halts = 0;

 private:
  std::size_t progress() override {
    ++polls;
    eventfd_t signals = 0;
    if (Clock::now() >= alarm) {
      alarm = never;
    } else if (::eventfd_read(event_.get(), &signals) != 0) {
      return 0;
    }
    ++works;
    if (on_work) on_work();
    return 1;
  }
  Clock::time_point prepare_to_sleep() noexcept override {
    return std::min(alarm, wake_when_readable(event_.get()));
  }
  void halt() noexcept override { ++halts; }

  detail::Descriptor event_{::eventfd(0, EFD_NONBLOCK)};
};

/// An application's own event loop, with the engine as one of its sources.
class OwnLoop {
 public:
  explicit OwnLoop(Engine& engine) : engine_(engine) {
    epoll_event event{.events = EPOLLIN};
    EXPECT_EQ(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, engine.descriptor(), &event), 0);
  }

  void settle() {
    while (engine_.poll() != 0 || !engine_.arm()) {
    }
  }

  bool readable(std::chrono::milliseconds within) const {
    epoll_event event{};
    return ::epoll_wait(epoll_.get(), &event, 1, static_cast<int>(within.count())) == 1;
  }

 private:
  Engine& engine_;
  detail::Descriptor epoll_{::epoll_create1(0)};
};

TEST(Engine, PollsEveryContextAndSumsTheirWork) {
  Engine engine;
  Probe first{engine};
  Probe second{engine};
  EXPECT_EQ(engine.poll(), 0U);
  first.signal();
  second.signal();
  EXPECT_EQ(engine.poll(), 2U);
  EXPECT_EQ(engine.poll(), 0U);
}

TEST(Engine, ACallbackMayMakeAndDestroyOtherContextsButNotPollOrWait) {
  Engine engine;
  Probe first{engine};
  auto doomed = std::make_unique<Probe>(engine);
  std::vector<std::unique_ptr<Probe>> made(20);
  first.on_work = [&] {
    doomed->signal();
    EXPECT_EQ(engine.poll(), 0U);
    EXPECT_THAT([&] { engine.wait(); }, test::throws_with<Error>("callbacks"));
    doomed.reset();
    for (auto& probe : made) probe = std::make_unique<Probe>(engine);
  };
  first.signal();
  EXPECT_EQ(engine.poll(), 1U);
  for (const auto& probe : made) probe->signal();
  EXPECT_EQ(engine.poll(), made.size());
}

TEST(Engine, SleepsUntilItsDeadlineWithoutSpinning) {
  Engine engine;
  Probe probe{engine};
  for (int round = 0; round < 2; ++round) {
    const auto deadline = Clock::now() + 10ms;
    EXPECT_FALSE(engine.run_until([] { return false; }, deadline));
    EXPECT_GE(Clock::now(), deadline);
  }
  EXPECT_LE(probe.polls, 10);
}

TEST(Engine, WakesForAContextsDeadlineAndForItsDescriptor) {
  Engine engine;
  Probe probe{engine};
  const auto deadline = far_off();
  probe.alarm = Clock::now() + 5ms;
  engine.run_until([&] { return probe.works == 1; }, deadline);
  const std::jthread other{[&] {
    std::this_thread::sleep_for(5ms);
    probe.signal();
  }};
  engine.run_until([&] { return probe.works == 2; }, deadline);
  EXPECT_LT(Clock::now(), deadline);
}

TEST(Engine, AWakeBeforeAWaitEndsIt) {
  Engine engine;
  const auto deadline = far_off();
  engine.wake();
  engine.poll();
  engine.wait(deadline);
  EXPECT_LT(Clock::now(), deadline);
}

TEST(Engine, LosesNoWakeFromAnotherThread) {
  constexpr int rounds = 3000;
  std::array<Engine, 2> engines;
  std::atomic<int> turn = 0;
  const auto deadline = far_off();
  const auto play = [&](int side) {
    for (int mine = side; mine < rounds; mine += 2) {
      if (!engines[side].run_until([&] { return turn == mine; }, deadline)) return;
      ++turn;
      engines[1 - side].wake();
    }
  };
  std::jthread other{play, 1};
  play(0);
  other.join();
  EXPECT_EQ(turn, rounds);
  EXPECT_LT(Clock::now(), deadline);
}

TEST(Engine, ItsDescriptorIsReadableForEachSignalAndWakeAndNotBetween) {
  Engine engine;
  Probe probe{engine};
  OwnLoop loop{engine};
  for (int round = 0; round < 3; ++round) {
    loop.settle();
    EXPECT_FALSE(loop.readable(0ms));
    probe.signal();
    EXPECT_TRUE(loop.readable(30s));
    loop.settle();
    EXPECT_EQ(probe.works, round + 1);
    EXPECT_FALSE(loop.readable(0ms));
    engine.wake();
    EXPECT_TRUE(loop.readable(30s));
  }
}

TEST(Engine, ItsDescriptorIsReadableEachTimeADeadlinePasses) {
  Engine engine;
  Probe probe{engine};
  OwnLoop loop{engine};
  for (int round = 0; round < 3; ++round) {
    probe.alarm = Clock::now() + 5ms;
    loop.settle();
    if (probe.works == round) {  // Unless this thread was held up past the alarm.
      ASSERT_TRUE(loop.readable(30s));
      loop.settle();
    }
    EXPECT_EQ(probe.works, round + 1);
    EXPECT_FALSE(loop.readable(0ms));
  }
  probe.alarm = Clock::now();
  EXPECT_FALSE(engine.arm());
}

TEST(Context, ReportsEachStateInOrderAndOnlyInsideAPoll) {
  Engine engine;
  Probe probe{engine};
  std::vector<ContextState> seen;
  probe.on_state_change([&](ContextState state) { seen.push_back(state); });
  EXPECT_EQ(probe.state(), running);
  EXPECT_THAT([&] { probe.start(); }, test::throws_with("not idle"));

  probe.stop();
  probe.stop();
  EXPECT_EQ(probe.halts, 1);
  EXPECT_EQ(probe.state(), stopping);
  EXPECT_THAT(seen, ElementsAre());
  EXPECT_FALSE(engine.arm());
  EXPECT_GT(engine.poll(), 0U);
  EXPECT_THAT(seen, ElementsAre(stopping, idle));

  seen.clear();
  probe.start();
  probe.stop();
  engine.poll();
  EXPECT_THAT(seen, ElementsAre(starting, running, stopping, idle));
}

TEST(Context, IsLeftAloneWhileIdle) {
  Engine engine;
  Probe probe{engine};
  probe.stop();
  engine.poll();
  probe.signal();
  EXPECT_EQ(engine.poll(), 0U);
  EXPECT_TRUE(engine.arm());
  probe.start();
  EXPECT_EQ(engine.poll(), 1U);
}

TEST(Context, OneThatMustConnectDoesSoAgainAfterARestartFromItsCallback) {
  Engine engine;
  Probe probe{engine, starting};
  probe.on_work = [&] { probe.set_running(); };
  probe.on_state_change([&](ContextState state) {
    if (state == idle) probe.start();
  });
  for (int round = 0; round < 2; ++round) {
    engine.poll();
    EXPECT_EQ(probe.state(), starting);
    probe.signal();
    engine.poll();
    EXPECT_EQ(probe.state(), running);
    probe.stop();
  }
}

}  // namespace
}  // namespace headrace
