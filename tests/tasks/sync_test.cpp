#include "headrace/tasks/sync.hpp"

#include <poll.h>

#include <limits>
#include <thread>

#include "support/peer_process.hpp"
#include "support/support.hpp"

namespace headrace::sync {
namespace {

using test::Link;
using test::PeerProcess;
using SyncEvents = test::OnDevice;

/// Only a wake-up that was lost takes this long.
Clock::time_point patience() { return Clock::now() + std::chrono::seconds{20}; }

Device cpu() { return open_device("cpu"); }

/// A wake-up by the deadline counts as none.
Status finish(Engine& engine, const Task& task) {
  const Clock::time_point deadline = patience();
  engine.run_until([&] { return task.done(); }, deadline);
  return Clock::now() < deadline ? task.status() : Status::again;
}

bool readable(const Engine& engine, int timeout_ms) {
  pollfd watched{.fd = engine.descriptor(), .events = POLLIN};
  return ::poll(&watched, 1, timeout_ms) == 1;
}

void settle(Engine& engine) {
  do {
    engine.poll();
  } while (!engine.arm() || readable(engine, 0));
}

constexpr std::uint64_t rallies = 300;

/// Waits for each odd value, and makes it even.
void return_serves(const Event& event) {
  const Clock::time_point deadline = patience();
  for (std::uint64_t rally = 0; rally < rallies; ++rally) {
    ASSERT_EQ(event.wait(equal_to(2 * rally + 1), deadline), Status::ok);
    event.add(1);
  }
  EXPECT_LT(Clock::now(), deadline);
}

void serve(const Event& event, const Device& device) {
  Engine engine;
  Context context{engine, device};
  for (std::uint64_t rally = 1; rally <= rallies; ++rally) {
    Add add{event, 1};
    Wait wait{event, at_least(2 * rally)};
    context.submit(wait);
    context.submit(add);
    ASSERT_EQ(finish(engine, wait), Status::ok);
    ASSERT_EQ(wait.value, 2 * rally);
  }
}

TEST_P(SyncEvents, CountAndWrap) {
  const Event event{device()};
  EXPECT_EQ(event.get(), 0U);
  event.add(5);
  EXPECT_EQ(event.wait(at_least(4), Clock::time_point::min()), Status::ok);
  EXPECT_EQ(event.wait(equal_to(5), Clock::now()), Status::ok);
  EXPECT_EQ(event.wait(equal_to(4), Clock::time_point::min()), Status::again);
  EXPECT_EQ(event.wait(at_least(6), Clock::now() + std::chrono::milliseconds{2}), Status::again);
  event.set(std::numeric_limits<std::uint64_t>::max());
  event.add(3);
  EXPECT_EQ(event.get(), 2U);
}

TEST_P(SyncEvents, WaitsCompleteInAnyOrderAndHoldNothingBack) {
  const Event one{device()};
  const Event other{device()};
  Engine engine;
  Context context{engine, device()};
  Wait never{one, equal_to(1)};
  Wait later{other, at_least(1)};
  Wait sooner{one, at_least(10)};
  Set set{one, 7};
  Add add{one, 3};
  Get get{one};
  Get unset;
  std::array<Task*, 7> tasks{&never, &later, &sooner, &set, &add, &get, &unset};
  ASSERT_EQ(context.submit(std::span{tasks}), tasks.size());
  EXPECT_EQ(finish(engine, sooner), Status::ok);
  EXPECT_EQ(get.value, 10U);
  EXPECT_EQ(unset.status(), Status::invalid_argument);
  EXPECT_EQ(context.in_flight(), 2U);
  other.add(2);
  EXPECT_EQ(finish(engine, later), Status::ok);
  EXPECT_EQ(later.value, 2U);
  context.stop();
  EXPECT_EQ(finish(engine, never), Status::cancelled);
}

TEST_P(SyncEvents, LoseNoWakeUpBetweenThreads) {
  const Event event{device()};
  const std::jthread other{[&] { return_serves(event); }};
  serve(event, device());
}

TEST_P(SyncEvents, LoseNoWakeUpBetweenProcesses) {
  PeerProcess peer{[](const Link& link) { return_serves(import_event(link.receive(), device())); }};
  const Event event{device()};
  const Export exported = event.share();
  peer.send(exported.descriptor());
  serve(event, device());
  EXPECT_TRUE(peer.passed());
}

HEADRACE_ON_EVERY_DEVICE(SyncEvents);

TEST(SyncEvent, LetsEnginesSleepUntilItChanges) {
  const Event event{cpu()};
  event.add(1);
  std::array<Engine, 2> engines;
  Context context{engines[0], cpu()};
  Wait wait{event, at_least(9)};
  context.submit(wait);
  std::vector<std::uint64_t> seen;
  const Watch watch{engines[1], event, [&](std::uint64_t value, Status) { seen.push_back(value); }};
  for (int round = 0; round < 3; ++round) {
    for (Engine& engine : engines) settle(engine);
    for (const Engine& engine : engines) EXPECT_FALSE(readable(engine, 10));
    event.add(1);
    for (const Engine& engine : engines) EXPECT_TRUE(readable(engine, 0));
  }
  engines[1].poll();
  EXPECT_EQ(seen, (std::vector<std::uint64_t>{2, 3, 4}));
}

TEST(SyncEvent, WaitsFailWhenTheExporterDies) {
  PeerProcess peer{[](const Link& link) {
    const Event event{cpu()};
    const Export exported = event.share();
    event.add(1);
    link.send(exported.descriptor());
    link.await();
  }};
  const Event event = import_event(peer.receive(), cpu());
  const Clock::time_point deadline = patience();
  const std::jthread blocked{[&] {
    EXPECT_EQ(event.wait(at_least(2), deadline), Status::peer_gone);
    EXPECT_LT(Clock::now(), deadline);
  }};
  Engine engine;
  Context context{engine, cpu()};
  Wait wait{event, at_least(2)};
  context.submit(wait);
  std::vector<Status> reported;
  const Watch watch{engine, event, [&](std::uint64_t, Status why) { reported.push_back(why); }};
  settle(engine);
  peer.kill();
  EXPECT_TRUE(readable(engine, 20'000));
  EXPECT_EQ(finish(engine, wait), Status::peer_gone);
  engine.poll();
  EXPECT_EQ(reported, std::vector{Status::peer_gone});
  EXPECT_EQ(event.wait(at_least(1), deadline), Status::ok);
  EXPECT_EQ(event.add(1), Status::peer_gone);
}

TEST(SyncEvent, WaitsFailWhenTheExportIsWithdrawn) {
  const Event original{cpu()};
  Export exported = original.share();
  const Event event = import_event(exported.descriptor(), cpu());
  EXPECT_THROW(import_region(exported.descriptor(), cpu(), Access::read_only), ImportError);
  EXPECT_THROW(static_cast<void>(event.share()), SetupError);
  Engine engine;
  Context context{engine, cpu()};
  Wait wait{event, at_least(1)};
  context.submit(wait);
  settle(engine);
  exported.withdraw();
  EXPECT_TRUE(readable(engine, 20'000));
  EXPECT_EQ(finish(engine, wait), Status::stale_export);
  EXPECT_EQ(event.set(5), Status::stale_export);
  EXPECT_EQ(original.get(), 0U);
}

TEST(SyncEvent, RefusesARegionsDescriptorAndStreamsOfNoGpu) {
  const Export region{Region::allocate(8, cpu(), MemoryKind::host, {.shareable = true}),
                      Access::read_write};
  EXPECT_THAT([&] { import_event(region.descriptor(), cpu()); },
              test::throws_with<ImportError>("import_region"));
  EXPECT_EQ(Event{cpu()}.add(NativeStream{}, 1), Status::not_registered);
}

}  // namespace
}  // namespace headrace::sync
