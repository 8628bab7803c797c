#include "headrace/core/task.hpp"

#include <algorithm>
#include <deque>
#include <limits>

#include "core/executor.hpp"
#include "support/support.hpp"

namespace headrace {
namespace {

using testing::ElementsAre;
constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

struct Job : Task {
  Status outcome = Status::ok;
};

/// What the test tells the fake device, and learns from it.
struct Script {
  std::size_t room = unlimited;  ///< Tasks that it holds at once.
  std::size_t may_finish = unlimited;
  std::deque<Task*> held;
  std::vector<std::size_t> batches;
  int notifications = 0;
};

class FakeExecutor final : public detail::Executor {
 public:
  explicit FakeExecutor(Script& script) : script_(script) {}

  std::size_t launch(std::span<Task* const> tasks) noexcept override {
    const auto taken = tasks.first(std::min(tasks.size(), script_.room - script_.held.size()));
    script_.held.insert(script_.held.end(), taken.begin(), taken.end());
    script_.batches.push_back(taken.size());
    return taken.size();
  }

  std::size_t reap(std::span<Task* const> tasks) noexcept override {
    const auto finished = tasks.first(std::min(tasks.size(), script_.may_finish));
    for (Task* task : finished) {
      EXPECT_EQ(task, script_.held.front());
      script_.held.pop_front();
      set_outcome(*task, static_cast<Job*>(task)->outcome);
    }
    script_.may_finish -= finished.size();
    return finished.size();
  }

  Clock::time_point prepare_to_sleep(Engine& /*engine*/) noexcept override {
    ++script_.notifications;
    return Clock::time_point::max();
  }
  void abandon() noexcept override { script_.held.clear(); }

 private:
  Script& script_;
};

struct Queue : TaskContext<Job> {
  Queue(Engine& engine, Script& script, std::size_t depth)
      : TaskContext(engine, open_device("cpu"), depth, std::make_unique<FakeExecutor>(script)) {}
};

class Tasks : public testing::Test {
 protected:
  Tasks() {
    for (int number = 0; Job & job : jobs) {
      job.on_done([this, number](Task&) { completed.push_back(number); });
      ++number;
    }
  }

  std::size_t submit_first(std::size_t count) { return queue.submit(std::span{jobs}.first(count)); }

  Engine engine;
  Script script;
  std::vector<int> completed;
  std::array<Job, 8> jobs;
  Queue queue{engine, script, 5};
};

TEST_F(Tasks, CompleteOnceWithTheirOutcomeAndNeverInsideSubmit) {
  EXPECT_EQ(jobs[0].status(), Status::again);
  EXPECT_FALSE(jobs[0].done());
  jobs[1].outcome = Status::device_failed;
  EXPECT_EQ(queue.submit(jobs[0]), Status::ok);
  EXPECT_EQ(queue.submit(jobs[1]), Status::ok);
  EXPECT_EQ(jobs[0].status(), Status::in_flight);
  EXPECT_FALSE(jobs[0].done());
  EXPECT_THAT(completed, ElementsAre());

  EXPECT_EQ(engine.poll(), 2U);
  EXPECT_EQ(engine.poll(), 0U);
  EXPECT_THAT(completed, ElementsAre(0, 1));
  EXPECT_EQ(jobs[0].status(), Status::ok);
  EXPECT_EQ(jobs[1].status(), Status::device_failed);
  EXPECT_TRUE(jobs[1].done());
}

TEST_F(Tasks, ABatchIsOneCallAndStopsAtTheDepth) {
  EXPECT_EQ(submit_first(7), 5U);
  EXPECT_THAT(script.batches, ElementsAre(5));
  EXPECT_EQ(jobs[5].status(), Status::queue_full);
  EXPECT_EQ(jobs[6].status(), Status::again);
  EXPECT_EQ(queue.submit(jobs[2]), Status::in_flight);
  engine.poll();
  EXPECT_THAT(completed, ElementsAre(0, 1, 2, 3, 4));

  // These wrap around the end of the ring.
  completed.clear();
  std::array pointers{&jobs[7], &jobs[5], &jobs[0], &jobs[6], &jobs[1]};
  EXPECT_EQ(queue.submit(std::span{pointers}), 5U);
  engine.poll();
  EXPECT_THAT(completed, ElementsAre(7, 5, 0, 6, 1));
}

TEST_F(Tasks, WhatTheDeviceHasNoRoomForIsOfferedAgain) {
  script.room = 2;
  EXPECT_EQ(submit_first(5), 5U);
  EXPECT_EQ(engine.poll(), 2U);
  EXPECT_EQ(engine.poll(), 2U);
  EXPECT_EQ(engine.poll(), 1U);
  EXPECT_THAT(completed, ElementsAre(0, 1, 2, 3, 4));
}

TEST_F(Tasks, TheEngineSleepsOnlyWhenTheDeviceWillWakeIt) {
  EXPECT_TRUE(engine.arm());
  EXPECT_EQ(script.notifications, 0);
  script.room = script.may_finish = 0;
  submit_first(1);
  EXPECT_FALSE(engine.arm());
  script.room = 1;
  EXPECT_EQ(engine.poll(), 0U);
  EXPECT_TRUE(engine.arm());
  EXPECT_EQ(script.notifications, 1);
}

TEST_F(Tasks, ACallbackMaySubmitItsOwnTaskIntoAFullQueue) {
  int runs = 0;
  jobs[0].on_done([&](Task&) {
    if (++runs < 20) {
      EXPECT_EQ(queue.submit(jobs[0]), Status::ok);
    }
  });
  submit_first(5);
  engine.poll();
  EXPECT_EQ(runs, 1);
  while (engine.poll() != 0) {
  }
  EXPECT_EQ(runs, 20);
  EXPECT_THAT(completed, ElementsAre(1, 2, 3, 4));
}

TEST_F(Tasks, ACallbackThatThrowsLosesNoOtherTask) {
  jobs[1].on_done([](Task&) { throw Error("from the callback"); });
  for (const bool stopped : {false, true}) {
    completed.clear();
    submit_first(3);
    if (stopped) queue.stop();
    EXPECT_THAT([&] { engine.poll(); }, test::throws_with<Error>("from the callback"));
    EXPECT_TRUE(jobs[1].done());
    EXPECT_FALSE(engine.arm());
    engine.poll();
    EXPECT_THAT(completed, ElementsAre(0, 2));
  }
  EXPECT_EQ(queue.state(), ContextState::idle);
}

TEST_F(Tasks, StoppingCancelsLaunchedAndWaitingTasksAndTheQueueStartsAgain) {
  script.room = 2;
  script.may_finish = 1;
  submit_first(4);
  engine.poll();
  queue.stop();
  EXPECT_TRUE(script.held.empty());
  EXPECT_FALSE(jobs[1].done());
  EXPECT_EQ(queue.submit(jobs[7]), Status::not_running);
  engine.poll();
  EXPECT_THAT(completed, ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(jobs[0].status(), Status::ok);
  EXPECT_EQ(jobs[1].status(), Status::cancelled);
  EXPECT_EQ(jobs[3].status(), Status::cancelled);

  queue.start();
  script.may_finish = unlimited;
  EXPECT_EQ(queue.submit(jobs[3]), Status::ok);
  engine.poll();
  EXPECT_EQ(jobs[3].status(), Status::ok);
}

TEST_F(Tasks, ACallbackMayStopTheQueue) {
  jobs[0].on_done([&](Task&) { queue.stop(); });
  script.may_finish = 2;
  submit_first(3);
  engine.poll();
  EXPECT_THAT(completed, ElementsAre(1, 2));
  EXPECT_EQ(jobs[1].status(), Status::ok);
  EXPECT_EQ(jobs[2].status(), Status::cancelled);
  EXPECT_EQ(queue.state(), ContextState::idle);
}

TEST_F(Tasks, DestroyingAQueueCancelsItsTasks) {
  {
    Queue brief{engine, script, 1};
    brief.submit(jobs[0]);
    EXPECT_EQ(queue.submit(jobs[0]), Status::in_flight);
  }
  EXPECT_THAT(completed, ElementsAre(0));
  EXPECT_EQ(jobs[0].status(), Status::cancelled);
  EXPECT_TRUE(script.held.empty());
}

TEST_F(Tasks, DestroyingOrAssigningATaskInFlightStopsTheQueueAndDropsIt) {
  auto doomed = std::make_unique<Job>(jobs[7]);
  queue.submit(*doomed);
  submit_first(2);
  doomed.reset();
  EXPECT_TRUE(script.held.empty());
  jobs[0] = jobs[6];
  engine.poll();
  EXPECT_THAT(completed, ElementsAre(1));
  EXPECT_EQ(jobs[0].status(), Status::again);
  EXPECT_EQ(jobs[1].status(), Status::cancelled);
  EXPECT_EQ(queue.in_flight(), 0U);
}

TEST_F(Tasks, ACallbackMayRefillItsTaskByAssignment) {
  int runs = 0;
  jobs[0].on_done([&](Task&) {
    jobs[0] = Job();
    if (++runs < 3) queue.submit(jobs[0]);
  });
  submit_first(1);
  while (engine.poll() != 0) {
  }
  EXPECT_EQ(runs, 3);
}

TEST_F(Tasks, ACopyHasTheCallbackAndIsNotInFlight) {
  submit_first(1);
  Job copy = jobs[0];
  EXPECT_EQ(queue.submit(copy), Status::ok);
  engine.poll();
  EXPECT_THAT(completed, ElementsAre(0, 0));
}

TEST_F(Tasks, ADepthOutOfRangeIsRefused) {
  EXPECT_THAT([&] { Queue(engine, script, 0); }, test::throws_with("0 deep"));
  EXPECT_THAT([&] { Queue(engine, script, unlimited); }, test::throws_with("choose 1 to"));
}

}  // namespace
}  // namespace headrace
