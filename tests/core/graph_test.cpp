#include "headrace/core/graph.hpp"

#include <memory>

#include "headrace/core/fault_device.hpp"
#include "support/counting_context.hpp"
#include "support/support.hpp"

namespace headrace {
namespace {

using namespace std::chrono_literals;
using test::Count;
using test::CountingContext;
using test::throws_with;
using Outcomes = std::vector<Status>;

/// A diamond: first, then left and right, then a callback, then last.
class GraphRuns : public test::OnCpu {
 protected:
  void SetUp() override {
    for (std::size_t number = 0; number < tasks.size(); ++number) {
      tasks[number].on_done([this, number](Task&) { log += "FLRZ"[number]; });
    }
    run = std::make_unique<GraphRun>(engine, graph);
    run->bind(first, one, tasks[0]);
    run->bind(left, one, tasks[1]);
    run->bind(right, *other, tasks[2]);
    run->bind(last, *other, tasks[3]);
    run->on_done([this](GraphRun& ended) { outcomes.push_back(ended.status()); });
  }

  bool finishes() {
    return test::finishes(engine, [&] { return run->done(); });
  }

  /// Runs until only `right` is in flight, on a context that never starts it.
  void get_stuck() {
    other = std::make_unique<CountingContext>(engine,
                                              fault_device(device(), every_nth(1, {.delay = 24h})));
    run->bind(right, *other, tasks[2]);
    ASSERT_EQ(run->submit(), Status::ok);
    ASSERT_TRUE(test::finishes(engine, [&] { return log == "FL"; }));
  }

  std::string log;
  Outcomes outcomes;
  std::function<Status()> join = [] { return Status::ok; };
  Engine engine;
  std::array<Count, 4> tasks;
  CountingContext one{engine, device()};
  std::unique_ptr<CountingContext> other = std::make_unique<CountingContext>(engine, device());
  Graph graph;
  Graph::Node first = graph.add_task();
  Graph::Node left = graph.add_task({first});
  Graph::Node right = graph.add_task({first});
  Graph::Node middle = graph.add_callback(
      [this](GraphRun&) {
        log += 'c';
        return join();
      },
      {left, right});
  Graph::Node last = graph.add_task({middle});
  std::unique_ptr<GraphRun> run;
};
HEADRACE_INLINE_AND_ON_THREADS(GraphRuns);

TEST_P(GraphRuns, StepsWaitForThoseBeforeThem) {
  for (int round = 1; round <= 50; ++round) {
    log.clear();
    ASSERT_EQ(run->submit(), Status::ok);
    EXPECT_EQ(run->submit(), Status::in_flight);
    ASSERT_TRUE(finishes());
    ASSERT_TRUE(log == "FLRcZ" || log == "FRLcZ") << log;
    ASSERT_EQ(tasks[3].runs, round);
  }
  EXPECT_EQ(outcomes, Outcomes(50, Status::ok));
}

TEST_P(GraphRuns, CanBeSubmittedFromTheirCallback) {
  run->on_done([&](GraphRun& ended) {
    if (tasks[3].runs < 20) ended.submit();
  });
  run->submit();
  ASSERT_TRUE(finishes());
  EXPECT_EQ(tasks[3].runs, 20);
}

TEST_P(GraphRuns, TheFirstFailureEndsTheRun) {
  tasks[1].result = Status::corrupt_data;
  get_stuck();
  engine.poll();
  EXPECT_FALSE(run->done()) << "a task still holds its buffers";
  other->stop();
  ASSERT_TRUE(finishes());
  EXPECT_EQ(log, "FLR");
  EXPECT_EQ(outcomes, Outcomes{Status::corrupt_data});
}

TEST_P(GraphRuns, ACallbackCanFailOrThrow) {
  join = [] { return Status::io_failed; };
  run->submit();
  ASSERT_TRUE(finishes());
  join = []() -> Status { throw Error("thrown"); };
  run->submit();
  EXPECT_THROW(finishes(), Error);
  ASSERT_TRUE(finishes());
  EXPECT_EQ(tasks[3].runs, 0);
  join = [] { return Status::ok; };
  run->submit();
  ASSERT_TRUE(finishes());
  EXPECT_EQ(outcomes, (Outcomes{Status::io_failed, Status::cancelled, Status::ok}));
}

TEST_P(GraphRuns, InstancesShareAQueueThatIsTooShallow) {
  Graph wide;
  std::vector<Graph::Node> nodes(10);
  for (Graph::Node& node : nodes) node = wide.add_task();
  CountingContext shallow{engine, device(), 2};
  std::array<Count, 20> own;
  std::array<GraphRun, 2> runs{GraphRun{engine, wide}, GraphRun{engine, wide}};
  for (std::size_t number = 0; number < own.size(); ++number) {
    runs[number / 10].bind(nodes[number % 10], shallow, own[number]);
  }
  for (GraphRun& each : runs) each.submit();
  ASSERT_TRUE(test::finishes(engine, [&] { return runs[0].done() && runs[1].done(); }));
  for (const GraphRun& each : runs) EXPECT_EQ(each.status(), Status::ok);
  for (const Count& task : own) EXPECT_EQ(task.runs, 1);
}

TEST_P(GraphRuns, WaitingForRoomLetsTheEngineSleep) {
  Count blocker;
  CountingContext full{engine, fault_device(device(), every_nth(1, {.delay = 24h})), 1};
  full.submit(blocker);
  run->bind(first, full, tasks[0]);
  run->submit();
  EXPECT_EQ(engine.poll(), 0U);
  EXPECT_TRUE(engine.arm());
  run->cancel();
  ASSERT_TRUE(finishes());
  EXPECT_EQ(outcomes, Outcomes{Status::cancelled});
  EXPECT_EQ(tasks[0].status(), Status::again);
}

TEST_P(GraphRuns, AContextThatIsStoppedOrGoneFailsItsStep) {
  other->stop();
  run->submit();
  ASSERT_TRUE(finishes());
  other.reset();
  run->submit();
  ASSERT_TRUE(finishes());
  EXPECT_EQ(outcomes, Outcomes(2, Status::not_running));
}

TEST_P(GraphRuns, AContextDestroyedMidRunCancels) {
  get_stuck();
  other.reset();
  ASSERT_TRUE(finishes());
  EXPECT_EQ(log, "FLR");
  EXPECT_EQ(outcomes, Outcomes{Status::cancelled});
}

TEST_P(GraphRuns, ATaskReplacedMidRunCancels) {
  get_stuck();
  tasks[2] = Count();
  ASSERT_TRUE(finishes());
  EXPECT_EQ(outcomes, Outcomes{Status::cancelled});
}

TEST_P(GraphRuns, ARunDestroyedMidRunCompletesOnce) {
  get_stuck();
  EXPECT_THAT([&] { run->bind(last, one, tasks[3]); }, throws_with("in flight"));
  run.reset();
  EXPECT_EQ(outcomes, Outcomes{Status::cancelled});
  other.reset();
  engine.poll();
  EXPECT_EQ(log, "FLR");
  EXPECT_EQ(outcomes.size(), 1U);
}

TEST_P(GraphRuns, MistakesAreRefused) {
  EXPECT_THAT([&] { graph.add_dependency(first, last); }, throws_with("cycle"));
  EXPECT_THAT([&] { graph.add_dependency(left, left); }, throws_with("cycle"));
  EXPECT_THAT([&] { graph.add_task({Graph::Node{5}}); }, throws_with("no node 5"));
  EXPECT_THAT([&] { run->bind(middle, one, tasks[0]); }, throws_with("callback"));
  graph.add_dependency(left, right);

  Engine elsewhere;
  GraphRun unbound{elsewhere, graph};
  EXPECT_THAT([&] { unbound.bind(first, one, tasks[0]); }, throws_with("another engine"));
  EXPECT_EQ(unbound.submit(), Status::invalid_argument);

  GraphRun empty{elsewhere, Graph{}};
  EXPECT_EQ(empty.submit(), Status::ok);
  EXPECT_FALSE(empty.done());
  elsewhere.poll();
  EXPECT_EQ(empty.status(), Status::ok);
}

}  // namespace
}  // namespace headrace
