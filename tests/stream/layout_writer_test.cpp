#include "stream/layout_writer.hpp"

#include <set>

#include "stream/pattern.hpp"
#include "support/support.hpp"

namespace headrace::detail {
namespace {

using Octets = std::vector<std::uint8_t>;

/// Written over bytes of 0xEE.
Octets header(const Layout& layout, std::uint64_t index) {
  const LayoutWriter writer{layout};
  Octets packet(writer.packet_bytes(), 0xEE);
  writer.write_header(index, reinterpret_cast<std::byte*>(packet.data()));
  return packet;
}

template <typename Word>
std::vector<Word> payload(SampleType samples, std::uint64_t index, std::size_t words) {
  const LayoutWriter writer{{.payload = {0, words * sizeof(Word), samples}}};
  std::vector<Word> packet(words);
  writer.write_payload(index, reinterpret_cast<std::byte*>(packet.data()));
  return packet;
}

TEST(LayoutWriter, WritesTheCounterInEitherOrderAndZeroesTheRest) {
  Layout layout{.counter = {{.field = {1, 3}}}, .payload = {5, 2}, .frame_bytes = 9};
  EXPECT_EQ(header(layout, 0x7A010203), (Octets{0, 1, 2, 3, 0, 0xEE, 0xEE, 0, 0}));
  layout.counter->field.order = ByteOrder::little;
  EXPECT_EQ(header(layout, 0x7A010203), (Octets{0, 3, 2, 1, 0, 0xEE, 0xEE, 0, 0}));
}

TEST(LayoutWriter, WritesACounterOfEightBytes) {
  const Layout layout{.counter = {{.field = {0, 8}, .step = 2}}, .payload = {8, 1}};
  EXPECT_EQ(header(layout, 0x8102030405060708), (Octets{2, 4, 6, 8, 10, 12, 14, 16, 0xEE}));
}

TEST(LayoutWriter, FieldsShareBytes) {
  const Layout layout{
      .counter = {{.field = {.offset = 0, .bytes = 2, .shift = 3, .bits = 9}}},
      .payload = {2, 1},
      .matches = {{{.offset = 0, .bytes = 1, .shift = 4}, 0xA}, {{1, 1, ByteOrder::big, 0, 3}, 5}}};
  // 1010, 1 0000 0011, 101
  EXPECT_EQ(header(layout, 512 + 0x103), (Octets{0xA8, 0x1D, 0xEE}));
}

TEST(LayoutWriter, FieldsInsideThePayloadChangeOnlyTheirOwnBits) {
  const Layout layout{.counter = {{.field = {.offset = 2, .bytes = 1, .bits = 4}}},
                      .payload = {1, 4},
                      .matches = {{{0, 2}, 0x1234}},
                      .source = Field{.offset = 3, .bytes = 1, .shift = 4}};
  EXPECT_EQ(header(layout, 7), (Octets{0x12, 0x34, 0xE7, 0x0E, 0xEE}));
}

TEST(LayoutWriter, StepsAndWrapsAtTheModulus) {
  const Layout layout{.counter = {{.field = {0, 1}, .step = 7, .modulus = 100}}, .payload = {1, 1}};
  EXPECT_EQ(header(layout, 0)[0], 0);
  EXPECT_EQ(header(layout, 15)[0], 5);
  // The product is past 2^64: 7 x 18446744073709551615 ends in 05.
  EXPECT_EQ(header(layout, ~std::uint64_t{0})[0], 5);
}

TEST(LayoutWriter, CarriesIntoTheOuterCounter) {
  Layout layout{.counter = {{.field = {0, 2},
                             .step = 16,
                             .modulus = 1024,
                             .outer = {{.field = {2, 1}, .step = 3}}}},
                .payload = {3, 1}};
  EXPECT_EQ(header(layout, 63), (Octets{0x03, 0xF0, 0, 0xEE}));
  EXPECT_EQ(header(layout, 64), (Octets{0, 0, 3, 0xEE}));
  EXPECT_EQ(header(layout, 86 * 64 + 1), (Octets{0, 16, 2, 0xEE}));
  layout.counter->modulus.reset();
  EXPECT_EQ(header(layout, 4097), (Octets{0, 16, 3, 0xEE}));
}

// The numbers come from the NumPy formula in docs/sending.md.
TEST(LayoutWriter, PayloadsFollowTheDocumentedPattern) {
  EXPECT_THAT(payload<std::uint32_t>(SampleType::raw, 5, 3),
              testing::ElementsAre(0x17156075U, 0xA8D8BFB6U, 0x524B48A3U));
  EXPECT_THAT(payload<std::uint8_t>(SampleType::u8, 5, 6),
              testing::ElementsAre(0x75, 0x60, 0x15, 0x17, 0xB6, 0xBF));
  EXPECT_THAT(payload<float>(SampleType::f32le, 5, 3),
              testing::ElementsAre(-0.83299387F, 0.69335055F, -0.4118458F));
}

TEST(LayoutWriter, FloatsAreInRangeAndDifferByWordAndByIndex) {
  const auto floats = payload<float>(SampleType::cf32le, 123456789012, 2050);
  EXPECT_EQ(std::set(floats.begin(), floats.end()).size(), floats.size());
  std::set<float> by_index;
  for (std::uint32_t number = 0; number < floats.size(); ++number) {
    ASSERT_EQ(floats[number], pattern_float(123456789012, number));
    ASSERT_TRUE(floats[number] >= -1 && floats[number] < 1);
    by_index.insert(pattern_float(number, 9));
  }
  EXPECT_EQ(by_index.size(), floats.size());
}

}  // namespace
}  // namespace headrace::detail
