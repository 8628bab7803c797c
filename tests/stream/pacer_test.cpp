#include "stream/pacer.hpp"

#include <cmath>

#include "support/support.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

constexpr Clock::time_point start{1h};

double microseconds(Clock::duration time) {
  return std::chrono::duration<double, std::micro>{time}.count();
}

TEST(Pacer, BurstsAreShortAndNeverEmpty) {
  EXPECT_EQ(Pacer{30us}.burst_units(256), 6U);
  EXPECT_EQ(Pacer{1s}.burst_units(256), 1U);
  EXPECT_EQ(Pacer{1ns}.burst_units(256), 256U);
}

TEST(Pacer, LateWakeUpsDoNotLowerTheRate) {
  Pacer pacer{20us};
  EXPECT_LT(pacer.next_burst(), start);
  pacer.add_burst(10, start);
  for (int burst = 1; burst < 1000; ++burst) pacer.add_burst(10, pacer.next_burst() + 60us);
  EXPECT_NEAR(microseconds(pacer.next_burst() - start), 200'000, 1);
}

TEST(Pacer, AfterAStallCatchesUpALittleAtTwiceTheRate) {
  Pacer pacer{20us};
  pacer.add_burst(10, start);
  Clock::time_point now = start + 5s;
  // 10 ms of debt, paid at 100 us a burst.
  for (int burst = 0; burst < 150; ++burst) {
    pacer.add_burst(10, now);
    ASSERT_NEAR(microseconds(pacer.next_burst() - now), burst < 100 ? 100 : 200, 1) << burst;
    now = pacer.next_burst();
  }
}

/// When each packet is due, in microseconds, if none is sent late.
std::vector<double> times_of(Timetable& timetable,
                             std::initializer_list<std::chrono::nanoseconds> stamps) {
  std::vector<double> times;
  for (const auto stamp : stamps) {
    timetable.advance(stamp);
    const Clock::time_point now = std::max(timetable.due(), start);
    timetable.mark_sent(now);
    times.push_back(std::round(microseconds(now - start)));
  }
  return times;
}

TEST(Timetable, KeepsTheCapturesGapsAtAnySpeed) {
  Timetable fast{4, 10s};
  EXPECT_THAT(times_of(fast, {9s, 9s + 40us, 9s + 40us, 0s, 13s}),
              ElementsAre(0, 10, 10, 10, 1'000'000));
  EXPECT_FALSE(fast.went_back() || fast.jumped());
  Timetable slow{0.5, 10s};
  EXPECT_THAT(times_of(slow, {0s, 1ms}), ElementsAre(0, 2000));
}

TEST(Timetable, JitterAddsNoTimeAndAClockSetBackLosesNone) {
  Timetable timetable{1, 10s};
  EXPECT_THAT(times_of(timetable, {9000ms, 9002ms, 9001ms, 9003ms, 5000ms, 5001ms}),
              ElementsAre(0, 2000, 2000, 3000, 3000, 4000));
  EXPECT_TRUE(timetable.went_back());
}

TEST(Timetable, BoundsEveryJump) {
  Timetable timetable{1, 2s};
  EXPECT_THAT(times_of(timetable, {std::chrono::nanoseconds::min(), std::chrono::nanoseconds::max(),
                                   1s, 1s + 5us}),
              ElementsAre(0, 2'000'000, 2'000'000, 2'000'005));
  EXPECT_TRUE(timetable.jumped());
}

TEST(Timetable, AfterAStallCatchesUpOnlyALittle) {
  Timetable timetable{1, 10s};
  times_of(timetable, {1000ms});
  timetable.advance(1001ms);
  timetable.mark_sent(start + 5s);
  EXPECT_THAT(times_of(timetable, {1031ms}), ElementsAre(5'020'000));
}

}  // namespace
}  // namespace headrace::detail
