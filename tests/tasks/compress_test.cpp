#include "headrace/tasks/compress.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/arithmetic.hpp"
#include "support/support.hpp"

namespace headrace::compress {
namespace {

using test::Bytes;

constexpr std::array formats{Format::deflate,   Format::zlib,       Format::gzip, Format::lz4_block,
                             Format::lz4_frame, Format::lz4_stream, Format::zstd};

Bytes text(std::string_view characters) {
  const auto bytes = std::as_bytes(std::span{characters});
  return {bytes.begin(), bytes.end()};
}

Bytes hex(std::string digits) {
  std::erase(digits, ' ');
  Bytes bytes;
  for (std::size_t at = 0; at < digits.size(); at += 2) {
    bytes.push_back(static_cast<std::byte>(std::stoi(digits.substr(at, 2), nullptr, 16)));
  }
  return bytes;
}

Bytes operator+(Bytes front, const Bytes& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Bytes trimmed(const Bytes& bytes, std::ptrdiff_t front, std::ptrdiff_t back) {
  return {bytes.begin() + front, bytes.end() - back};
}

/// Words drawn from a small vocabulary.
Bytes prose(std::size_t count, std::uint64_t seed = 1) {
  Bytes bytes;
  for (std::uint64_t word = 0; bytes.size() < count; ++word) {
    const Bytes next = text(fmt::format("word{} ", detail::splitmix64(seed, word) % 200));
    bytes.insert(bytes.end(), next.begin(), next.end());
  }
  bytes.resize(count);
  return bytes;
}

/// Memory that ends at a page which faults. A sanitizer does not see inside the codecs.
class Fenced {
 public:
  explicit Fenced(const Device& device) : region_({start_, size_bytes}, device) {
    EXPECT_EQ(::mprotect(start_ + size_bytes, fence_bytes, PROT_NONE), 0);
  }
  ~Fenced() { ::munmap(start_, size_bytes + fence_bytes); }

  Buffer last(std::size_t bytes) const { return region_.buffer(size_bytes - bytes, bytes); }

 private:
  static constexpr std::size_t size_bytes = detail::mib;
  static constexpr std::size_t fence_bytes = 64 * detail::kib;

  std::byte* start_ =
      static_cast<std::byte*>(::mmap(nullptr, size_bytes + fence_bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Region region_;
};

class Codecs {
 public:
  explicit Codecs(const Config& config = {}, const Device& device = open_device("cpu"))
      : sources_(device), destinations_(device), context_(engine_, device, config) {}

  Status run(Task& task) {
    context_.submit(task);
    engine_.run_until([&] { return task.done(); });
    return task.status();
  }

  /// Leaves what the task wrote in `output`.
  Status run(Task& task, const Bytes& input, std::size_t room) {
    task.source = sources_.last(input.size());
    task.source.write(input);
    task.destination = destinations_.last(room);
    task.lz4 = lz4;
    const Bytes canary(64, std::byte{0xA5});
    const Buffer before = destinations_.last(room + canary.size());
    before.write(canary);
    run(task);
    EXPECT_TRUE(std::equal(canary.begin(), canary.end(), before.data()));
    output.resize(task.written_bytes);
    task.result().read(output);
    return task.status();
  }

  Status compress(Format format, const Bytes& input, std::size_t room) {
    Compress task{format, {}, {}};
    return run(task, input, room);
  }

  Status decompress(Format format, const Bytes& input, std::size_t room) {
    Decompress task{format, {}, {}};
    return run(task, input, room);
  }

  Bytes packed(Format format, const Bytes& input) {
    EXPECT_EQ(compress(format, input, max_compressed_bytes(format, input.size())), Status::ok);
    return output;
  }

  /// With a destination of exactly the right size.
  testing::AssertionResult unpacks(Format format, const Bytes& input, const Bytes& expected) {
    const Status status = decompress(format, input, expected.size());
    if (status == Status::ok && output == expected) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "format " << static_cast<int>(format) << ": " << to_string(status) << " with "
           << output.size() << " bytes, for " << expected.size();
  }

  Lz4Options lz4;
  Bytes output;

 private:
  Fenced sources_;
  Fenced destinations_;
  Engine engine_;
  Context context_;
};

class CompressTasks : public test::OnCpu {};
HEADRACE_INLINE_AND_ON_THREADS(CompressTasks);

TEST_P(CompressTasks, EveryFormatGivesBackWhatItWasGiven) {
  Codecs codecs{{}, device()};
  for (const Format format : formats) {
    for (const std::size_t size : {0, 1, 12, 13, 1000, 65535, 65536, 65537, 200000}) {
      for (const Bytes& data : {prose(size), test::random_bytes(size, 2), Bytes(size)}) {
        EXPECT_TRUE(codecs.unpacks(format, codecs.packed(format, data), data));
      }
    }
    EXPECT_LT(codecs.packed(format, prose(100000)).size(), 60000U);
  }
}

TEST_P(CompressTasks, ABatchGoesOnPastATaskThatFails) {
  const Device cpu = device();
  Bytes data = prose(20000);
  const Region source{data, cpu, Access::read_only};
  const Region packed = Region::allocate(28 * data.size(), cpu, MemoryKind::host);
  Engine engine;
  Context context{engine, cpu};
  std::vector<Compress> tasks;
  tasks.reserve(28);
  for (std::size_t index = 0; index < 28; ++index) {
    tasks.emplace_back(formats[index % formats.size()], source.buffer(),
                       packed.buffer(index * data.size(), index % 4 == 0 ? 100 : data.size()));
  }
  ASSERT_EQ(context.submit(std::span{tasks}), tasks.size());
  engine.run_until([&] { return tasks.back().done(); });

  Codecs reader;
  for (const Compress& task : tasks) {
    const bool fits = task.destination.size_bytes() == data.size();
    ASSERT_EQ(task.status(), fits ? Status::ok : Status::destination_too_small);
    Bytes written(task.written_bytes);
    task.result().read(written);
    EXPECT_TRUE(fits ? reader.unpacks(task.format, written, data) : written.empty());
  }
}

TEST(Compress, BadTasksSayWhy) {
  const Device cpu = open_device("cpu");
  Bytes memory(200);
  const Region region{memory, cpu};
  const Region read_only{memory, cpu, Access::read_only};
  Codecs codecs;
  Compress task{Format::gzip, region.buffer(0, 100), region.buffer(99, 100)};
  EXPECT_EQ(codecs.run(task), Status::invalid_argument);
  task.destination = read_only.buffer(100, 100);
  EXPECT_EQ(codecs.run(task), Status::access_denied);
  EXPECT_TRUE(memory == Bytes(200));
  task.destination = region.buffer(100, 100);
  EXPECT_EQ(codecs.run(task), Status::ok);
  task.format = static_cast<Format>(99);
  EXPECT_EQ(codecs.run(task), Status::invalid_argument);
  EXPECT_EQ(task.written_bytes, 0U);
}

TEST(Compress, LevelsTakeEffectAndAreChecked) {
  Codecs low{{.deflate_level = 0, .lz4_level = 1, .zstd_level = -5}};
  Codecs high{{.deflate_level = 12, .lz4_level = 12, .zstd_level = 19}};
  const Bytes data = prose(70000);
  const Bytes noise = test::random_bytes(70000, 3);
  for (const Format format : formats) {
    const Bytes smaller = high.packed(format, data);
    EXPECT_LT(smaller.size(), low.packed(format, data).size());
    EXPECT_TRUE(low.unpacks(format, smaller, data));
    for (Codecs* codecs : {&low, &high}) {
      EXPECT_TRUE(codecs->unpacks(format, codecs->packed(format, noise), noise));
      EXPECT_TRUE(codecs->unpacks(format, codecs->packed(format, {}), {}));
    }
  }
  EXPECT_THAT([] { Codecs{{.deflate_level = 13}}; }, test::throws_with("deflate_level", "0 to 12"));
  EXPECT_THAT([] { Codecs{{.lz4_level = 0}}; }, test::throws_with("lz4_level", "1 to 12"));
  EXPECT_THAT([] { Codecs{{.zstd_level = 23}}; }, test::throws_with("zstd_level", "to 22"));
}

// Each of these was laid out from its format's specification, or comes from zlib.
TEST(Compress, ReadsStreamsMadeElsewhere) {
  Codecs codecs;
  const Bytes abc = text("abcabcabcabcabc");
  const Bytes fixed_huffman = hex("4b4c4a4e444200");
  EXPECT_TRUE(codecs.unpacks(Format::deflate, hex("01 0300 fcff 616263"), text("abc")));
  EXPECT_TRUE(codecs.unpacks(Format::deflate, hex("0300"), {}));
  EXPECT_TRUE(codecs.unpacks(Format::deflate, fixed_huffman, abc));
  EXPECT_TRUE(codecs.unpacks(Format::zlib, hex("789c") + fixed_huffman + hex("2df505bf"), abc));
  const Bytes every_optional_field = hex("1f8b081e000000000003040041420000610062000935");
  EXPECT_TRUE(codecs.unpacks(Format::gzip,
                             every_optional_field + fixed_huffman + hex("a38c27d30f000000"), abc));

  const Bytes block = hex("38 616263 0300 50 3132333435");
  EXPECT_TRUE(codecs.unpacks(Format::lz4_block, block, abc + text("12345")));
  EXPECT_TRUE(codecs.unpacks(Format::lz4_stream, hex("0c000000") + block + hex("01000080 36"),
                             abc + text("123456")));
  // One raw block, in a frame that asks for a window of 2 GiB.
  EXPECT_TRUE(codecs.unpacks(Format::zstd, hex("28b52ffd 00 a8 190000 616263"), text("abc")));
}

TEST(Compress, WritesTheWrappersOfTheRfcs) {
  Codecs codecs{{.deflate_level = 0}};
  const Bytes digits = text("123456789");
  const Bytes stored = hex("01 0900 f6ff") + digits;
  EXPECT_TRUE(codecs.packed(Format::deflate, digits) == stored);
  EXPECT_TRUE(codecs.packed(Format::zlib, digits) == hex("7801") + stored + hex("091e01de"));
  EXPECT_TRUE(trimmed(codecs.packed(Format::gzip, digits), 10, 0) ==
              stored + hex("2639f4cb 09000000"));
}

TEST(Compress, ChecksumsAreTheCheckValuesAndOnlyThoseWanted) {
  Codecs codecs;
  const auto values = [](const Task& task) {
    return std::array{task.checksums.crc32, task.checksums.adler32, task.checksums.xxh32};
  };
  using Values = std::array<std::uint32_t, 3>;
  for (const Format format : formats) {
    Compress pack{format, {}, {}};
    Decompress unpack{format, {}, {}};
    pack.wanted = unpack.wanted = {.crc32 = true, .adler32 = true, .xxh32 = true};
    codecs.run(pack, {}, 100);
    EXPECT_EQ(values(pack), (Values{0, 1, 0x02CC5D05}));
    codecs.run(pack, text("123456789"), 100);
    const Bytes packed = codecs.output;
    codecs.run(unpack, packed, 100);
    EXPECT_EQ(values(pack), (Values{0xCBF43926, 0x091E01DE, 0x937BAD67}));
    EXPECT_EQ(values(unpack), values(pack));
    unpack.wanted = {.adler32 = true};
    codecs.run(unpack, packed, 100);
    EXPECT_EQ(values(unpack), (Values{0, 0x091E01DE, 0}));
  }
}

TEST(Compress, MembersAndFramesFollowOneAnother) {
  Codecs codecs;
  const Bytes first = prose(3000, 1);
  const Bytes second = prose(500, 2);
  for (const Format format : {Format::gzip, Format::lz4_frame, Format::zstd}) {
    const Bytes skippable = format == Format::gzip ? Bytes{} : hex("5a2a4d18 02000000 ffff");
    const Bytes all = skippable + codecs.packed(format, first) + codecs.packed(format, {}) +
                      codecs.packed(format, second) + skippable;
    EXPECT_TRUE(codecs.unpacks(format, all, first + second));
    EXPECT_EQ(codecs.decompress(format, all, 3499), Status::destination_too_small);
  }
  const Bytes one = codecs.packed(Format::zlib, first);
  EXPECT_EQ(codecs.decompress(Format::zlib, one + one, 9000), Status::corrupt_data);
}

TEST(Compress, Lz4StreamOptionsMustMatchTheStream) {
  const Bytes noise = test::random_bytes(40000, 4);
  const Bytes data = noise + noise + noise + noise;
  for (const int level : {1, 9}) {
    Codecs codecs{{.lz4_level = level}};
    const std::size_t independent_bytes = codecs.packed(Format::lz4_stream, data).size();
    codecs.lz4 = {.block_checksums = true, .dependent_blocks = true};
    Bytes packed = codecs.packed(Format::lz4_stream, data);
    EXPECT_LT(packed.size(), independent_bytes * 3 / 4);
    EXPECT_TRUE(codecs.unpacks(Format::lz4_stream, packed, data));
    for (const Lz4Options wrong : {Lz4Options{true, false}, Lz4Options{false, true}}) {
      codecs.lz4 = wrong;
      EXPECT_EQ(codecs.decompress(Format::lz4_stream, packed, data.size()), Status::corrupt_data);
    }
    codecs.lz4 = {true, true};
    packed[1000] ^= std::byte{1};
    EXPECT_EQ(codecs.decompress(Format::lz4_stream, packed, data.size()), Status::corrupt_data);
  }
}

TEST(Compress, OutputThatDoesNotFitSaysSo) {
  Codecs codecs;
  codecs.lz4.block_checksums = true;
  for (const Format format : formats) {
    SCOPED_TRACE(static_cast<int>(format));
    for (const Bytes& data : {prose(300), test::random_bytes(300, 5)}) {
      const Bytes packed = codecs.packed(format, data);
      for (std::size_t room = 0; room < data.size(); ++room) {
        ASSERT_EQ(codecs.decompress(format, packed, room), Status::destination_too_small) << room;
      }
      for (std::size_t room = 0; room < packed.size(); ++room) {
        ASSERT_EQ(codecs.compress(format, data, room), Status::destination_too_small) << room;
      }
    }
    const Bytes bomb = codecs.packed(format, Bytes(900000));
    EXPECT_EQ(codecs.decompress(format, bomb, 100000), Status::destination_too_small);
  }
}

TEST(Compress, TruncatedOrExtendedInputIsCorrupt) {
  Codecs codecs;
  const Bytes data = prose(1500) + Bytes(3000);
  for (const Format format : formats) {
    SCOPED_TRACE(static_cast<int>(format));
    const Bytes packed = codecs.packed(format, data);
    // An empty lz4_stream is a whole one.
    for (std::size_t size = format == Format::lz4_stream ? 1 : 0; size < packed.size(); ++size) {
      const Bytes front{packed.data(), packed.data() + size};
      const Status status = codecs.decompress(format, front, data.size());
      // Nothing marks the end of a bare LZ4 block.
      if (format == Format::lz4_block && status == Status::ok) continue;
      ASSERT_EQ(status, Status::corrupt_data) << size;
    }
    for (const Bytes& garbage : {Bytes(1), text("junk"), test::random_bytes(40, 6)}) {
      EXPECT_EQ(codecs.decompress(format, packed + garbage, data.size()), Status::corrupt_data);
    }
  }
}

TEST(Compress, DamageNeverPassesAChecksumOrLeavesTheBuffers) {
  Codecs codecs;
  codecs.lz4.dependent_blocks = true;
  const Bytes data = prose(1200) + test::random_bytes(100, 7) + Bytes(700);
  for (const Format format : formats) {
    SCOPED_TRACE(static_cast<int>(format));
    const bool has_checksum =
        format != Format::deflate && format != Format::lz4_block && format != Format::lz4_stream;
    const Bytes packed = codecs.packed(format, data);
    for (std::uint64_t seed = 0; seed < 2000; ++seed) {
      Bytes damaged = packed;
      for (std::uint64_t hit = 0; hit <= seed % 3; ++hit) {
        const std::uint64_t bits = detail::splitmix64(seed, hit);
        // Half of the hits are on the header.
        const std::size_t reach = seed % 2 == 0 ? packed.size() : 20;
        damaged[(bits >> 8) % reach] = static_cast<std::byte>(bits);
      }
      const Status status = codecs.decompress(format, damaged, data.size());
      if (status == Status::ok) {
        ASSERT_TRUE(!has_checksum || codecs.output == data) << seed;
      } else if (status != Status::destination_too_small) {
        ASSERT_EQ(status, Status::corrupt_data) << seed;
      }
    }
  }
}

class CompressPrograms : public testing::Test {
 protected:
  static bool installed(std::string_view program) {
    return std::system(fmt::format("command -v {} >/dev/null", program).c_str()) == 0;
  }

  Bytes through(std::string_view command, const Bytes& input) const {
    const std::string line = fmt::format("{} -c '{}' >'{}' 2>/dev/null", command,
                                         folder_.write("in", input), folder_.path("out"));
    EXPECT_EQ(std::system(line.c_str()), 0) << command;
    return test::read_file(folder_.path("out"));
  }

  void exchange(Format format, const std::string& program,
                std::initializer_list<const char*> options) {
    for (const Bytes& each : {data, Bytes{}}) {
      EXPECT_TRUE(through(program + " -d", codecs.packed(format, each)) == each);
      for (const char* option : options) {
        EXPECT_TRUE(codecs.unpacks(format, through(program + " " + option, each), each)) << option;
      }
    }
  }

  const Bytes data = prose(150000) + test::random_bytes(140000, 8) + prose(10000);
  Codecs codecs;

 private:
  test::TemporaryFolder folder_;
};

TEST_F(CompressPrograms, Gzip) {
  if (!installed("gzip")) HEADRACE_SKIP("programs", "gzip is not installed");
  exchange(Format::gzip, "gzip", {"-1", "-9"});

  const Bytes theirs = through("gzip -n", data);
  EXPECT_TRUE(codecs.unpacks(Format::deflate, trimmed(theirs, 10, 8), data));
  const Bytes header{theirs.begin(), theirs.begin() + 10};
  const Bytes trailer{theirs.end() - 8, theirs.end()};
  EXPECT_TRUE(through("gzip -d", header + codecs.packed(Format::deflate, data) + trailer) == data);
  const Bytes zlib_body = trimmed(codecs.packed(Format::zlib, data), 2, 4);
  EXPECT_TRUE(through("gzip -d", header + zlib_body + trailer) == data);
}

TEST_F(CompressPrograms, Lz4) {
  if (!installed("lz4")) HEADRACE_SKIP("programs", "lz4 is not installed");
  exchange(Format::lz4_frame, "lz4",
           {"-1", "-9 -B4 -BD", "-B5 -BX --content-size", "-B1000 -BD -BX --no-frame-crc"});

  for (const Lz4Options options : {Lz4Options{}, {true, false}, {false, true}, {true, true}}) {
    codecs.lz4 = options;
    EXPECT_TRUE(through("lz4 -d", codecs.packed(Format::lz4_frame, data)) == data);
    const Bytes theirs =
        through(fmt::format("lz4 -B4 --no-frame-crc {} {}", options.block_checksums ? "-BX" : "",
                            options.dependent_blocks ? "-BD" : ""),
                data);
    EXPECT_TRUE(codecs.unpacks(Format::lz4_stream, trimmed(theirs, 7, 4), data));
    EXPECT_TRUE(codecs.unpacks(Format::lz4_stream, trimmed(theirs, 7, 0), data));
    const Bytes header{theirs.begin(), theirs.begin() + 7};
    const Bytes ours = codecs.packed(Format::lz4_stream, data);
    EXPECT_TRUE(through("lz4 -d", header + ours + Bytes(4)) == data);
  }

  // The legacy format is a magic number, a length and a bare block.
  EXPECT_TRUE(codecs.unpacks(Format::lz4_block, trimmed(through("lz4 -l", data), 8, 0), data));
  const Bytes block = codecs.packed(Format::lz4_block, data);
  Bytes header = hex("02214c18");
  for (const int shift : {0, 8, 16, 24})
    header.push_back(static_cast<std::byte>(block.size() >> shift));
  EXPECT_TRUE(through("lz4 -d", header + block) == data);
}

TEST_F(CompressPrograms, Zstd) {
  if (!installed("zstd")) HEADRACE_SKIP("programs", "zstd is not installed");
  exchange(Format::zstd, "zstd", {"-1", "-12", "--no-check --no-content-size --long=27"});
}

}  // namespace
}  // namespace headrace::compress
