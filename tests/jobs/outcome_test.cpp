#include "jobs/outcome.hpp"

#include <new>

#include "jobs/demo.hpp"
#include "support/support.hpp"

namespace headrace::jobs {
namespace {

using testing::HasSubstr;

template <typename Thrown>
Outcome outcome_of(const Thrown& thrown) {
  Outcome outcome;
  try {
    throw thrown;
  } catch (...) {
    outcome.fail_with_current_exception();
  }
  return outcome;
}

TEST(Outcome, EveryExceptionHasAStatusAndAMessage) {
  EXPECT_EQ(outcome_of(SetupError{"a"}).status, ExitStatus::bad_input);
  EXPECT_EQ(outcome_of(Error{"a"}).status, ExitStatus::failed);
  EXPECT_THAT(outcome_of(std::bad_alloc{}).error, HasSubstr("out of memory"));
  EXPECT_THAT(outcome_of(std::length_error{"too long"}).error, HasSubstr("too long"));
  EXPECT_EQ(outcome_of(7).status, ExitStatus::failed);
}

TEST(Outcome, KeepsTheFirstFailure) {
  Outcome outcome = outcome_of(Error{"first"});
  outcome.fail(ExitStatus::check_failed, "second");
  EXPECT_EQ(outcome.status, ExitStatus::failed);
  EXPECT_EQ(outcome.error, "first");
}

DemoSummary agreeing_demo() {
  DemoSummary summary{.sender = {.sent = 100, .dropped = 3, .duplicated = 2, .reordered = 5},
                      .tone_bin = 9,
                      .peak_bin = 9};
  summary.receiver.stats.ledger = {
      .received = 100, .placed = 98, .duplicate = 2, .expected = 101, .lost = 3, .reordered = 5};
  return summary;
}

TEST(Demo, FailsItsCheckOnAnyDisagreement) {
  EXPECT_TRUE(judge_demo(agreeing_demo()).ok());
  for (const auto count : {&Ledger::received, &Ledger::placed, &Ledger::duplicate, &Ledger::lost,
                           &Ledger::reordered}) {
    DemoSummary summary = agreeing_demo();
    ++(summary.receiver.stats.ledger.*count);
    EXPECT_EQ(judge_demo(summary).status, ExitStatus::check_failed);
  }
  DemoSummary off_tone = agreeing_demo();
  off_tone.peak_bin = 10;
  EXPECT_THAT(judge_demo(off_tone).error, HasSubstr("bin 10"));
}

}  // namespace
}  // namespace headrace::jobs
