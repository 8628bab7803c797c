#include "net/packet_ring.hpp"

#include <deque>
#include <random>

#include "support/support.hpp"

namespace headrace::net {
namespace {

TEST(PacketRing, NeverLendsMemoryThatIsStillHeld) {
  constexpr std::size_t largest = 20000;
  for (const unsigned seed : {1, 2, 3, 4}) {
    std::mt19937 random{seed};
    PacketRing ring{open_device("cpu"), 0, largest};
    const Buffer pool = ring.region().buffer();
    std::deque<std::pair<Segment, PacketToken>> held;
    const std::byte* previous = nullptr;
    int wraps = 0;
    int refusals = 0;
    for (int round = 0; round < 20000; ++round) {
      const std::size_t bytes = random() % 8 == 0 ? 0 : random() % (seed % 2 == 0 ? largest : 3000);
      const std::span<std::byte> room = ring.room(bytes);
      if (!room.empty()) {
        ASSERT_GE(room.size(), bytes);
        ASSERT_GE(room.data(), pool.data());
        ASSERT_LE(room.data() + room.size(), pool.data() + pool.size_bytes());
        ASSERT_EQ((room.data() - pool.data()) % 64, 0);
        ASSERT_TRUE(std::ranges::none_of(held, [&](const auto& packet) {
          return packet.first.data() < room.data() + room.size() &&
                 room.data() < packet.first.data() + packet.first.size();
        }));
        wraps += !held.empty() && room.data() < previous ? 1 : 0;
        previous = room.data();
        held.emplace_back(room.first(bytes), ring.claim(room.first(bytes)));
        if (random() % 3 != 0) continue;
      } else {
        ASSERT_FALSE(held.empty());
        ++refusals;
      }
      const auto packet =
          held.begin() + static_cast<int>(random() % std::min<std::size_t>(held.size(), 6));
      ring.release({&packet->second, 1});
      held.erase(packet);
    }
    EXPECT_GT(wraps, 20);
    EXPECT_GT(refusals, 20);
  }
}

TEST(PacketRing, StaysAtItsFrontWhileTheConsumerKeepsUpAndGrowsWhenItDoesNot) {
  constexpr std::size_t packet_bytes = 8256;
  constexpr std::size_t pool_bytes = 16 << 20;
  PacketRing ring{open_device("cpu"), pool_bytes, packet_bytes};
  std::deque<std::pair<Segment, PacketToken>> held;
  const auto furthest_with = [&](std::size_t lag) {
    std::size_t furthest = 0;
    for (int round = 0; round < 10000; ++round) {
      const std::span<std::byte> room = ring.room(packet_bytes);
      if (!room.empty()) {
        std::ranges::fill(room.first(packet_bytes), static_cast<std::byte>(round));
        held.emplace_back(room.first(packet_bytes), ring.claim(room.first(packet_bytes)));
        furthest = std::max<std::size_t>(furthest, room.data() - ring.region().buffer().data());
      }
      if (!room.empty() && held.size() <= lag) continue;
      const auto [oldest, token] = held.front();
      EXPECT_EQ(oldest.front(), oldest.back()) << "overwritten while held";
      ring.release({&token, 1});
      held.pop_front();
    }
    return furthest;
  };
  EXPECT_LT(furthest_with(50), pool_bytes / 4);
  EXPECT_GT(furthest_with(SIZE_MAX), pool_bytes - 2 * packet_bytes);
}

TEST(PacketRing, HoldsFourOfTheLargestAndStartsOverWhenAllAreBack) {
  PacketRing ring{open_device("cpu"), 1, 100000};
  std::vector<PacketToken> tokens;
  for (int count = 0; count < 4; ++count) {
    const auto room = ring.room(100000);
    ASSERT_FALSE(room.empty());
    tokens.push_back(ring.claim(room.first(100000)));
  }
  ring.release(tokens);
  EXPECT_EQ(ring.room(1).size(), ring.region().buffer().size_bytes());
}

TEST(PacketRing, RefusesAPoolPastTheLimit) {
  EXPECT_THAT([] { PacketRing(open_device("cpu"), std::size_t{3} << 30, 1); },
              test::throws_with("3 GiB", "2 GiB"));
}

}  // namespace
}  // namespace headrace::net
