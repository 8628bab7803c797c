#include "headrace/tasks/aes_gcm.hpp"

#include <sys/mman.h>

#include <array>
#include <optional>

#include "core/system.hpp"
#include "registered.hpp"

namespace headrace::test::registered {
namespace {

using aes_gcm::Decrypt;
using aes_gcm::Encrypt;
using aes_gcm::Key;

struct Example {
  Bytes key, iv, associated, plain, sealed, tag;
};

Bytes front(Bytes bytes, std::size_t count) {
  bytes.resize(count);
  return bytes;
}

/// Test cases 1 to 5 and 13 to 17 of McGrew and Viega, "The Galois/Counter Mode of Operation".
std::vector<Example> examples() {
  const Bytes key_256 =
      from_hex("feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308");
  const Bytes key_128 = front(key_256, 16);
  const Bytes iv = from_hex("cafebabefacedbaddecaf888");
  const Bytes associated = from_hex("feedfacedeadbeeffeedfacedeadbeefabaddad2");
  const Bytes plain = from_hex(
      "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
      "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b391aafd255");
  const Bytes sealed_128 = from_hex(
      "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"
      "21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091473f5985");
  const Bytes sealed_256 = from_hex(
      "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
      "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662898015ad");
  const Bytes none;
  return {
      {Bytes(16), Bytes(12), none, none, none, from_hex("58e2fccefa7e3061367f1d57a4e7455a")},
      {Bytes(16), Bytes(12), none, Bytes(16), from_hex("0388dace60b6a392f328c2b971b2fe78"),
       from_hex("ab6e47d42cec13bdf53a67b21257bddf")},
      {key_128, iv, none, plain, sealed_128, from_hex("4d5c2af327cd64a62cf35abd2ba6fab4")},
      {key_128, iv, associated, front(plain, 60), front(sealed_128, 60),
       from_hex("5bc94fbc3221a5db94fae95ae7121a47")},
      {key_128, front(iv, 8), associated, front(plain, 60),
       from_hex("61353b4c2806934a777ff51fa22a4755699b2a714fcdc6f83766e5f97b6c7423"
                "73806900e49f24b22b097544d4896b424989b5e1ebac0f07c23f4598"),
       from_hex("3612d2e79e3b0785561be14aaca2fccb")},
      {Bytes(32), Bytes(12), none, none, none, from_hex("530f8afbc74536b9a963b4f1c4cb738b")},
      {Bytes(32), Bytes(12), none, Bytes(16), from_hex("cea7403d4d606b6e074ec5d3baf39d18"),
       from_hex("d0d1c8a799996bf0265b98b5d48ab919")},
      {key_256, iv, none, plain, sealed_256, from_hex("b094dac5d93471bdec1a502270e3cc6c")},
      {key_256, iv, associated, front(plain, 60), front(sealed_256, 60),
       from_hex("76fc6ece0f4e1768cddf8853bb2d551b")},
      {key_256, front(iv, 8), associated, front(plain, 60),
       from_hex("c3762df1ca787d32ae47c13bf19844cbaf1ae14d0b976afac52ff7d79bba9de0"
                "feb582d33934a4f0954cc2363bc73f7862ac430e64abe499f47c9b1f"),
       from_hex("3a337dbf46a792c45e454913fe2ea8f2")},
  };
}

class AesGcm : public OnCpu {
 protected:
  /// Encrypts and decrypts with chains whose segments have these sizes. A `to_step` of 0 is in
  /// place.
  void expect_both_ways(const Example& example, const Key& key, std::size_t tag_bytes,
                        std::size_t from_step, std::size_t to_step) {
    const auto expect = [&](auto task, const Bytes& input, Bytes output) {
      task.source = task.destination = memory.scattered(input, from_step);
      task.associated_data = memory.scattered(example.associated, from_step);
      if (to_step != 0) {
        output.resize(input.size() + 3, Memory::filler);
        task.destination = memory.scattered(Bytes(output.size(), Memory::filler), to_step);
      }
      EXPECT_EQ(run(context, task), Status::ok);
      EXPECT_EQ(task.written_bytes, input.size());
      EXPECT_EQ(content(task.destination), output);
      EXPECT_EQ(content(task.tag), front(example.tag, tag_bytes));
    };
    expect(Encrypt{key, example.iv, {}, {}, memory.filled(tag_bytes)}, example.plain,
           example.sealed);
    const Buffer tag = memory.holding(front(example.tag, tag_bytes), Access::read_only);
    expect(Decrypt{key, example.iv, {}, {}, tag}, example.sealed, example.plain);
  }

  const std::vector<Example> all = examples();
  Memory memory;
  Engine engine;
  aes_gcm::Context context{engine, device()};
};
HEADRACE_INLINE_AND_ON_THREADS(AesGcm);

TEST_P(AesGcm, MatchesTheSpecificationInEveryShape) {
  for (const Example& example : all) {
    const Key key{example.key};
    for (const std::size_t from_step : {1, 7, 16, 100}) {
      for (const std::size_t to_step : {0, 5, 100}) {
        expect_both_ways(example, key, 16, from_step, to_step);
        expect_both_ways(example, key, 12, from_step, to_step);
      }
    }
  }
}

TEST_P(AesGcm, OneKeyServesEverySizeOfIv) {
  const Key key{all[3].key};
  for (const std::size_t index : {3, 4, 2, 4}) expect_both_ways(all[index], key, 16, 100, 100);
  // The tags of an empty message, worked out from SP 800-38D with AES alone.
  const std::array<std::string_view, 12> tags{
      "1bf7e6ff216e239afb514e6ae8d30b75", "b0f0122190f6d68189cc489e55e7ec0f",
      "3f523fe628bf04953a51bcb8867f3a67", "0b523ad87f929507b24a13fe750276b4",
      "966872fdd94bb180dc0d45e719e419de", "b4371f780541a91099aca51e5cb2a835",
      "b66bcabd52b31a8059ecbd01789c9d2b", "e94ab9535c72bea9e089c93d48e62fb0",
      "5ae27b0e9aec30b2e95d06437206a123", "944653eab4fecfa6d81a32c2a8e7d22e",
      "a397654e14171ff2baf174f628210492", "3247184b3c4f69a44dbcd22887bbb418"};
  for (std::size_t size = 1; size <= tags.size(); ++size) {
    expect_both_ways({.iv = front(all[3].iv, size), .tag = from_hex(tags[size - 1])}, key, 16, 1,
                     1);
  }
}

TEST_P(AesGcm, ANewKeyAtAnOldOnesAddressIsNotMistakenForIt) {
  std::optional<Key> key;
  for (const std::size_t index : {1, 2, 1, 6, 7, 6}) {
    expect_both_ways(all[index], key.emplace(all[index].key), 16, 100, 100);
  }
}

TEST_P(AesGcm, AnyChangedByteIsRefusedAndReleasesNoPlaintext) {
  for (const std::size_t tag_bytes : {12, 16}) {
    Example example = all[8];
    example.tag.resize(tag_bytes);
    for (Bytes* part :
         {&example.key, &example.iv, &example.associated, &example.sealed, &example.tag}) {
      for (std::byte& byte : *part) {
        byte ^= std::byte{0x10};
        const Key key{example.key};
        Decrypt task{key, example.iv, memory.holding(example.sealed),
                     memory.scattered(Bytes(63, Memory::filler), 25), memory.holding(example.tag)};
        task.associated_data = memory.holding(example.associated);
        Bytes expected(60);
        expected.resize(63, Memory::filler);
        ASSERT_EQ(run(context, task), Status::authentication_failed);
        ASSERT_EQ(content(task.destination), expected);
        ASSERT_EQ(content(task.source), example.sealed);
        ASSERT_EQ(task.written_bytes, 0U);

        task.destination = task.source;
        ASSERT_EQ(run(context, task), Status::authentication_failed);
        ASSERT_EQ(content(task.source), Bytes(60));
        byte ^= std::byte{0x10};
      }
    }
    expect_both_ways(all[8], Key{all[8].key}, tag_bytes, 100, 100);
  }
}

TEST_P(AesGcm, ABadTaskSaysWhyAndWritesNothing) {
  const Key key{Bytes(16)};
  const Buffer area = memory.filled(128);
  const Buffer read_only = memory.holding(Bytes(32), Access::read_only);
  const Encrypt good{key, Bytes(12), area.slice(0, 32), area.slice(32, 32), area.slice(64, 16)};
  const auto with = [&](auto field, const auto& value) {
    Encrypt task = good;
    task.*field = value;
    return run(context, task);
  };
  const std::array swapped{area.slice(16, 16), area.slice(0, 16)};
  const Status invalid = Status::invalid_argument;

  EXPECT_EQ(with(&Encrypt::key, nullptr), invalid);
  for (const std::size_t size : {0, 13}) EXPECT_EQ(with(&Encrypt::iv, Bytes(size)), invalid);
  for (const std::size_t size : {0, 4, 11, 13, 17}) {
    EXPECT_EQ(with(&Encrypt::tag, area.slice(64, size)), invalid);
  }
  EXPECT_EQ(with(&Encrypt::tag, area.slice(0, 16)), invalid);
  EXPECT_EQ(with(&Encrypt::tag, area.slice(63, 16)), invalid);
  EXPECT_EQ(with(&Encrypt::associated_data, area.slice(40, 1)), invalid);
  EXPECT_EQ(with(&Encrypt::associated_data, area.slice(70, 1)), invalid);
  EXPECT_EQ(with(&Encrypt::destination, area.slice(1, 32)), invalid);
  EXPECT_EQ(with(&Encrypt::destination, Chain{swapped}), invalid);
  EXPECT_EQ(with(&Encrypt::destination, memory.repeated(area.slice(32, 16), 2)), invalid);
  EXPECT_EQ(with(&Encrypt::destination, area.slice(32, 31)), Status::destination_too_small);
  EXPECT_EQ(with(&Encrypt::destination, read_only), Status::access_denied);
  EXPECT_EQ(with(&Encrypt::tag, read_only.slice(0, 16)), Status::access_denied);
  EXPECT_EQ(with(&Encrypt::associated_data, memory.repeated(read_only, 1025)), Status::too_large);
  EXPECT_EQ(content(area), Bytes(128, Memory::filler));
  EXPECT_EQ(run(context, Encrypt{good}), Status::ok);
}

TEST(AesGcmKey, HasOneOfTwoSizes) {
  for (const std::size_t size : {0, 15, 24, 33}) {
    EXPECT_THAT([&] { Key{Bytes(size)}; }, throws_with("give 16 or 32"));
  }
}

TEST(AesGcmKey, IsWipedWhenDestroyed) {
  const Bytes secret = random_bytes(32, 1);
  alignas(Key) std::array<std::byte, sizeof(Key)> storage{};
  const auto holds_some_of_it = [&] {
    const volatile std::byte* const bytes = storage.data();
    Bytes left(storage.size());
    for (std::size_t at = 0; at < left.size(); ++at) left[at] = bytes[at];
    return !std::ranges::search(left, std::span{secret}.first(4)).empty() ||
           !std::ranges::search(left, std::span{secret}.last(4)).empty();
  };
  const Key* const key = new (storage.data()) Key{secret};
  ASSERT_TRUE(holds_some_of_it());
  key->~Key();
  EXPECT_FALSE(holds_some_of_it());
}

/// Zeros, past what an int can count, that are one small file mapped over and over.
class Vast {
 public:
  static constexpr std::size_t tile_bytes = std::size_t{2} << 20;
  static constexpr std::size_t size_bytes = 1025 * tile_bytes;

  Vast()
      : data_(static_cast<std::byte*>(
            ::mmap(nullptr, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    const detail::Descriptor file{::memfd_create("tile", MFD_CLOEXEC)};
    bool mapped = data_ != MAP_FAILED && ::ftruncate(file.get(), tile_bytes) == 0;
    for (std::size_t at = 0; mapped && at < size_bytes; at += tile_bytes) {
      mapped = ::mmap(data_ + at, tile_bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED | MAP_POPULATE, file.get(), 0) != MAP_FAILED;
    }
    if (!mapped) throw Error(detail::error_text());
  }
  Vast(const Vast&) = delete;
  Vast& operator=(const Vast&) = delete;
  ~Vast() { ::munmap(data_, size_bytes); }

  std::span<std::byte> bytes() const { return {data_, size_bytes}; }

 private:
  std::byte* data_;
};

TEST(AesGcmSize, ASegmentMayBePastIntMaxAndAMessageNotPastTheCounter) {
  const Device device = open_device("cpu");
  const Vast zeros;
  const Vast sink;
  const Region source{zeros.bytes(), device};
  const Region destination{sink.bytes(), device};
  Memory memory;
  Engine engine;
  aes_gcm::Context context{engine, device};
  const Key key{Bytes(16)};
  Encrypt task{key, Bytes(12), source.buffer(), destination.buffer(), memory.filled(16)};
  ASSERT_EQ(run(context, task), Status::ok);
  // From the Python package `cryptography`, fed a tile at a time.
  EXPECT_EQ(content(task.tag), from_hex("bb9c396351508d5bdf3dadf61a0ea5c2"));

  task.source = memory.repeated(source.buffer(), 32);
  EXPECT_EQ(run(context, task), Status::too_large);
}

}  // namespace
}  // namespace headrace::test::registered
