#include "headrace/tasks/erasure.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "support/support.hpp"

namespace headrace::erasure {
namespace {

using test::Bytes;
using Coefficients = std::vector<std::uint8_t>;
using Indexes = std::vector<std::size_t>;

std::uint8_t times(unsigned one, unsigned other) {
  unsigned product = 0;
  for (; other != 0; other >>= 1) {
    if ((other & 1) != 0) product ^= one;
    one = (one & 0x80) != 0 ? (one << 1) ^ 0x11D : one << 1;
  }
  return static_cast<std::uint8_t>(product);
}

Coefficients plain_matrix(Matrix matrix, unsigned data, unsigned redundancy) {
  Coefficients rows;
  for (unsigned row = 0; row < redundancy; ++row) {
    for (unsigned column = 0; column < data; ++column) {
      std::uint8_t value = 1;
      if (matrix == Matrix::cauchy) {
        while (times(value, (data + row) ^ column) != 1) ++value;
      } else {
        for (unsigned power = 0; power < row * column; ++power) value = times(value, 2);
      }
      rows.push_back(value);
    }
  }
  return rows;
}

/// Random blocks, each followed by a byte that no task may touch.
struct Stripe {
  Stripe(const Code& of, std::size_t size)
      : code(of),
        block_bytes(size),
        memory(
            test::random_bytes((code.data_blocks() + code.redundancy_blocks()) * (size + 1), size)),
        region(memory, open_device("cpu")) {
    for (std::size_t at = 0; at < memory.size(); at += size + 1) {
      blocks.push_back(region.buffer(at, size));
    }
  }

  std::span<const Buffer> data() const { return std::span{blocks}.first(code.data_blocks()); }
  std::span<const Buffer> redundancy() const {
    return std::span{blocks}.subspan(code.data_blocks());
  }

  /// What the memory is when the redundancy is right.
  Bytes expected() const {
    Bytes result = memory;
    for (std::size_t row = 0; row < code.redundancy_blocks(); ++row) {
      for (std::size_t at = 0; at < block_bytes; ++at) {
        std::uint8_t sum = 0;
        for (std::size_t column = 0; column < code.data_blocks(); ++column) {
          sum ^= times(code.coefficients()[row * code.data_blocks() + column],
                       std::to_integer<unsigned>(blocks[column].data()[at]));
        }
        result[(code.data_blocks() + row) * (block_bytes + 1) + at] = std::byte{sum};
      }
    }
    return result;
  }

  /// Makes the redundancy right without the library.
  Bytes complete() {
    region.buffer().write(expected());
    return memory;
  }

  void lose(const Indexes& missing) {
    for (const std::size_t index : missing) {
      for (std::byte& each : std::span{blocks[index].data(), block_bytes}) each = ~each;
    }
  }

  const Code& code;
  std::size_t block_bytes;
  Bytes memory;
  Region region;
  std::vector<Buffer> blocks;
};

class Coder {
 public:
  explicit Coder(const Device& device = open_device("cpu")) : context(engine, device) {}

  template <typename AnyTask>
  Status run(AnyTask task) {
    context.submit(task);
    engine.run_until([&] { return task.done(); });
    return task.status();
  }

  Status recover(Stripe& stripe, const Indexes& missing) {
    stripe.lose(missing);
    return run(Recover{stripe.code, stripe.blocks, missing});
  }

  /// Every way to lose `count` blocks.
  void expect_every_pattern(Stripe& stripe, std::size_t count) {
    const Bytes whole = stripe.complete();
    std::vector<char> lost(stripe.blocks.size());
    std::fill_n(lost.begin(), count, 1);
    do {
      Indexes missing;
      for (std::size_t index = lost.size(); index-- > 0;) {
        if (lost[index] != 0) missing.push_back(index);
      }
      ASSERT_EQ(recover(stripe, missing), Status::ok) << testing::PrintToString(missing);
      ASSERT_TRUE(stripe.memory == whole) << testing::PrintToString(missing);
    } while (std::ranges::prev_permutation(lost).found);
  }

  Engine engine;
  Context context;
};

class ErasureTasks : public test::OnCpu {};
HEADRACE_INLINE_AND_ON_THREADS(ErasureTasks);

// ISA-L has other code for each count of outputs up to 6, and for blocks under a vector.
TEST_P(ErasureTasks, EveryTaskMatchesPlainArithmeticAtAnySize) {
  Coder coder{device()};
  for (std::size_t redundancy = 1; redundancy <= 8; ++redundancy) {
    const Code code{3, redundancy};
    for (const std::size_t size : {1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 1000, 8193, 16450}) {
      SCOPED_TRACE(testing::Message() << redundancy << " redundancy blocks of " << size);
      Stripe stripe{code, size};
      Bytes expected = stripe.expected();
      ASSERT_EQ(coder.run(Create{code, stripe.data(), stripe.redundancy()}), Status::ok);
      ASSERT_TRUE(stripe.memory == expected);

      const std::size_t index = size % 3;
      Bytes old_data(size);
      stripe.blocks[index].read(old_data);
      stripe.blocks[index].write(test::random_bytes(size, 99));
      const Region old_region{old_data, device(), Access::read_only};
      expected = stripe.expected();
      ASSERT_EQ(coder.run(Update{code, index, old_region.buffer(), stripe.blocks[index],
                                 stripe.redundancy()}),
                Status::ok);
      ASSERT_TRUE(stripe.memory == expected);

      Indexes missing(redundancy);
      std::iota(missing.begin(), missing.end(), 1);
      ASSERT_EQ(coder.recover(stripe, missing), Status::ok);
      ASSERT_TRUE(stripe.memory == expected);
    }
  }
}

TEST_P(ErasureTasks, ACreateAndItsUpdatesMayBeInFlightTogether) {
  const Code code{24, 3};
  Stripe before{code, 20000};
  Stripe after{code, 20000};
  after.region.buffer().write(test::random_bytes(after.memory.size(), 1));
  const Bytes expected = after.expected();
  Create create{code, before.data(), after.redundancy()};
  std::vector<Update> updates(code.data_blocks());
  for (std::size_t index = 0; index < updates.size(); ++index) {
    updates[index] = {code, index, before.blocks[index], after.blocks[index], after.redundancy()};
  }
  Coder coder{device()};
  coder.context.submit(create);
  ASSERT_EQ(coder.context.submit(std::span{updates}), updates.size());
  coder.engine.run_until([&] { return updates.back().done(); });
  EXPECT_TRUE(after.memory == expected);
}

TEST(Erasure, MatricesAreAsDocumented) {
  for (const Matrix matrix : {Matrix::cauchy, Matrix::vandermonde}) {
    for (const auto& [data, redundancy] : {std::pair{1U, 1U}, {10U, 4U}, {252U, 3U}, {3U, 252U}}) {
      EXPECT_TRUE(std::ranges::equal(Code(data, redundancy, matrix).coefficients(),
                                     plain_matrix(matrix, data, redundancy)));
    }
  }
}

TEST(Erasure, SmallCodesRecoverFromEveryPatternOfLosses) {
  Coder coder;
  for (const Matrix matrix : {Matrix::cauchy, Matrix::vandermonde}) {
    for (std::size_t data = 1; data <= 8; ++data) {
      for (std::size_t redundancy = 1; redundancy <= (data <= 5 ? 5 : 4); ++redundancy) {
        const Code code{data, redundancy, matrix};
        Stripe stripe{code, 70};
        for (std::size_t count = 0; count <= redundancy; ++count) {
          coder.expect_every_pattern(stripe, count);
        }
      }
    }
  }
}

TEST(Erasure, VandermondeIsRefusedPastItsSafeSizes) {
  Coder coder;
  const Code widest{21, 4, Matrix::vandermonde};
  Stripe stripe{widest, 2};
  coder.expect_every_pattern(stripe, 4);
  EXPECT_NO_THROW(Code(4, 21, Matrix::vandermonde));
  for (const auto& size : {std::pair{22U, 4U}, {4U, 22U}, {6U, 5U}, {5U, 6U}}) {
    EXPECT_THAT([&] { Code(size.first, size.second, Matrix::vandermonde); },
                test::throws_with("cauchy"));
  }
}

TEST(Erasure, TheLargestCodesRecover) {
  Coder coder;
  for (const std::size_t data : {1, 127, 128, 254}) {
    const Code code{data, max_blocks - data};
    Stripe stripe{code, 64};
    const Bytes whole = stripe.complete();
    Indexes missing(code.redundancy_blocks());
    std::iota(missing.begin(), missing.end(), 0);
    EXPECT_EQ(coder.recover(stripe, missing), Status::ok);
    EXPECT_TRUE(stripe.memory == whole);
  }
}

TEST(Erasure, ARememberedPatternIsUsedOnlyForItsOwnCode) {
  Coder coder;
  std::optional<Code> code;
  for (const Matrix matrix : {Matrix::cauchy, Matrix::vandermonde}) {
    Stripe stripe{code.emplace(4, 2, matrix), 100};
    for (int round = 0; round < 3; ++round) coder.expect_every_pattern(stripe, 2);
  }
}

TEST(Erasure, AMissingBlockWithNoBufferIsLeftOut) {
  Coder coder;
  const Code code{4, 3};
  Stripe stripe{code, 100};
  const Bytes whole = stripe.complete();
  const Indexes missing{0, 2, 4};
  ASSERT_EQ(coder.recover(stripe, missing), Status::ok);
  std::vector<Buffer> blocks = stripe.blocks;
  blocks[0] = blocks[4] = {};
  stripe.lose(missing);
  EXPECT_EQ(coder.run(Recover{code, blocks, missing}), Status::ok);
  stripe.lose({0, 4});
  EXPECT_TRUE(stripe.memory == whole);
}

TEST(Erasure, TheCallersMatrixRecoversWhatItCanAndSaysWhenItCannot) {
  Coder coder;
  // A parity for each pair of blocks, and a row that protects nothing.
  const Code code{4, 3, Coefficients{1, 1, 0, 0, 0, 0, 7, 9, 0, 0, 0, 0}};
  Stripe stripe{code, 100};
  coder.expect_every_pattern(stripe, 1);
  const Bytes whole = stripe.memory;
  EXPECT_EQ(coder.recover(stripe, {0, 3, 6}), Status::ok);
  EXPECT_TRUE(stripe.memory == whole);
  for (const Indexes& singular : {Indexes{0, 1}, Indexes{2, 5}}) {
    EXPECT_EQ(coder.recover(stripe, singular), Status::too_many_erasures);
    stripe.lose(singular);
    EXPECT_TRUE(stripe.memory == whole);
  }
}

TEST(Erasure, BadCodesAreRefused) {
  for (const auto& size :
       {std::pair<std::size_t, std::size_t>{0, 1}, {1, 0}, {200, 56}, {2, SIZE_MAX}}) {
    EXPECT_THAT([&] { Code(size.first, size.second); }, test::throws_with("255"));
  }
  EXPECT_THAT([] { Code(3, 2, Coefficients(15)); }, test::throws_with("2 rows of 3"));
}

TEST(Erasure, BadTasksSayWhyAndWriteNothing) {
  Coder coder;
  const Code code{2, 2};
  Stripe stripe{code, 100};
  const Bytes before = stripe.memory;
  const Region read_only{stripe.memory, open_device("cpu"), Access::read_only};
  const auto create_with = [&](std::size_t index, Buffer block) {
    std::vector<Buffer> blocks = stripe.blocks;
    blocks[index] = block;
    return coder.run(Create{code, std::span{blocks}.first(2), std::span{blocks}.last(2)});
  };
  EXPECT_EQ(create_with(0, {}), Status::invalid_argument);
  EXPECT_EQ(create_with(1, stripe.blocks[1].slice(0, 99)), Status::invalid_argument);
  EXPECT_EQ(create_with(3, stripe.blocks[3].slice(0, 99)), Status::destination_too_small);
  EXPECT_EQ(create_with(3, read_only.buffer(303, 100)), Status::access_denied);
  EXPECT_EQ(create_with(2, stripe.region.buffer(200, 100)), Status::invalid_argument);
  EXPECT_EQ(create_with(2, stripe.region.buffer(204, 100)), Status::invalid_argument);
  EXPECT_EQ(coder.run(Create{}), Status::invalid_argument);
  EXPECT_EQ(coder.run(Create{code, stripe.blocks, stripe.redundancy()}), Status::invalid_argument);

  const auto update = [&](std::size_t index, Buffer new_data) {
    return coder.run(Update{code, index, stripe.blocks[0], new_data, stripe.redundancy()});
  };
  EXPECT_EQ(update(2, stripe.blocks[1]), Status::invalid_argument);
  EXPECT_EQ(update(0, stripe.blocks[2]), Status::invalid_argument);

  const auto recover = [&](const Indexes& missing) {
    return coder.run(Recover{code, stripe.blocks, missing});
  };
  EXPECT_EQ(recover({0, 1, 2}), Status::too_many_erasures);
  EXPECT_EQ(recover({0, 1, 2, 3}), Status::too_many_erasures);
  EXPECT_EQ(recover({1, 1}), Status::invalid_argument);
  EXPECT_EQ(recover({4}), Status::invalid_argument);
  EXPECT_TRUE(stripe.memory == before);

  // Blocks that only touch do not overlap.
  EXPECT_EQ(create_with(2, stripe.region.buffer(201, 100)), Status::ok);
  EXPECT_EQ(create_with(2, stripe.region.buffer(203, 100)), Status::ok);
}

}  // namespace
}  // namespace headrace::erasure
