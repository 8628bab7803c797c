#include "stream/pacer.hpp"

#include "support/support.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

constexpr Clock::time_point start{1h};

double microseconds(Clock::duration time) {
  return std::chrono::duration<double, std::micro>{time}.count();
}

TEST(Pacer, BurstsAreShortAndNeverEmpty) {
  EXPECT_EQ(Pacer{30us}.burst_packets(256), 6U);
  EXPECT_EQ(Pacer{1s}.burst_packets(256), 1U);
  EXPECT_EQ(Pacer{1ns}.burst_packets(256), 256U);
}

TEST(Pacer, LateWakeUpsDoNotLowerTheRate) {
  Pacer pacer{20us};
  pacer.start(start);
  for (int burst = 0; burst < 1000; ++burst) pacer.add_burst(10, pacer.next_burst() + 60us);
  EXPECT_NEAR(microseconds(pacer.next_burst() - start), 200'000, 1);
}

TEST(Pacer, AfterAStallCatchesUpALittleAtTwiceTheRate) {
  Pacer pacer{20us};
  pacer.start(start);
  Clock::time_point now = start + 5s;
  // 10 ms of debt, paid at 100 us a burst.
  for (int burst = 0; burst < 150; ++burst) {
    pacer.add_burst(10, now);
    ASSERT_NEAR(microseconds(pacer.next_burst() - now), burst < 100 ? 100 : 200, 1) << burst;
    now = pacer.next_burst();
  }
}

}  // namespace
}  // namespace headrace::detail
