#include <isa-l/erasure_code.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>

#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "core/arithmetic.hpp"
#include "headrace/tasks/compress.hpp"
#include "headrace/tasks/erasure.hpp"
#include "tasks.hpp"

namespace headrace::bench {
namespace {

using compress::Format;

/// Lines like a log's, which every codec shrinks.
void fill_with_text(const Buffer& buffer) {
  std::string text;
  for (std::uint64_t line = 0; text.size() < buffer.size_bytes(); ++line) {
    const std::uint64_t bits = detail::splitmix64(1, line);
    text += fmt::format("packet {} from 10.0.0.{} has {} bytes\n", line, bits % 16, bits >> 51);
  }
  buffer.write(std::as_bytes(std::span{text}).first(buffer.size_bytes()));
}

/// Requires that `output` starts with `expected`, and then spoils it.
void check_and_spoil(const Buffer& output, const Buffer& expected) {
  require(std::memcmp(output.data(), expected.data(), expected.size_bytes()) == 0, "the output");
  std::memset(output.data(), 0xA5, expected.size_bytes());
}

/// `pack` and `unpack` take a source and a destination, and return the bytes that they wrote.
template <typename Pack, typename Unpack>
void compare_format(std::string_view name, Format format, Pack pack, Unpack unpack) {
  const Device device = open_device("cpu");
  const std::size_t room = 2 * job_bytes;
  const Region region = Region::allocate(3 * room, device, MemoryKind::host);
  const Buffer text = region.buffer(0, job_bytes);
  const Buffer output = region.buffer(room, room);
  fill_with_text(text);
  const Buffer packed = region.buffer(2 * room, pack(text, region.buffer(2 * room, room)));
  Engine engine;
  compress::Context context{engine, device};

  std::size_t written_bytes = 0;
  const auto measure = [&](std::string_view verb, compress::Task& task, auto direct,
                           const Buffer& expected) {
    compare(
        fmt::format("{} {}", name, verb),
        [&] {
          run_task(context, task);
          written_bytes = task.written_bytes;
        },
        [&] { written_bytes = direct(task.source, task.destination); },
        [&] {
          require(written_bytes == expected.size_bytes(), "the output's size");
          check_and_spoil(output, expected);
        });
  };
  compress::Compress packing{format, text, output};
  measure("compress", packing, pack, packed);
  compress::Decompress unpacking{format, packed, output};
  measure("decompress", unpacking, unpack, text);
}

void compare_deflate() {
  const std::shared_ptr<libdeflate_compressor> packer{
      libdeflate_alloc_compressor(compress::Config{}.deflate_level), libdeflate_free_compressor};
  const std::shared_ptr<libdeflate_decompressor> unpacker{libdeflate_alloc_decompressor(),
                                                          libdeflate_free_decompressor};
  compare_format(
      "deflate", Format::deflate,
      [&](const Buffer& from, const Buffer& to) {
        return libdeflate_deflate_compress(packer.get(), from.data(), from.size_bytes(), to.data(),
                                           to.size_bytes());
      },
      [&](const Buffer& from, const Buffer& to) {
        std::size_t bytes = 0;
        libdeflate_deflate_decompress(unpacker.get(), from.data(), from.size_bytes(), to.data(),
                                      to.size_bytes(), &bytes);
        return bytes;
      });
}

void compare_lz4() {
  const std::shared_ptr<LZ4_stream_t> state{LZ4_createStream(), LZ4_freeStream};
  const auto chars = [](const Buffer& of) { return reinterpret_cast<char*>(of.data()); };
  const auto size = [](const Buffer& of) { return static_cast<int>(of.size_bytes()); };
  compare_format(
      "lz4", Format::lz4_block,
      [&](const Buffer& from, const Buffer& to) -> std::size_t {
        return LZ4_compress_fast_extState(state.get(), chars(from), chars(to), size(from), size(to),
                                          1);
      },
      [&](const Buffer& from, const Buffer& to) -> std::size_t {
        return LZ4_decompress_safe(chars(from), chars(to), size(from), size(to));
      });
}

void compare_zstd() {
  const std::shared_ptr<ZSTD_CCtx> packer{ZSTD_createCCtx(), ZSTD_freeCCtx};
  const std::shared_ptr<ZSTD_DCtx> unpacker{ZSTD_createDCtx(), ZSTD_freeDCtx};
  ZSTD_CCtx_setParameter(packer.get(), ZSTD_c_compressionLevel, compress::Config{}.zstd_level);
  ZSTD_CCtx_setParameter(packer.get(), ZSTD_c_checksumFlag, 1);
  compare_format(
      "zstd", Format::zstd,
      [&](const Buffer& from, const Buffer& to) {
        return ZSTD_compress2(packer.get(), to.data(), to.size_bytes(), from.data(),
                              from.size_bytes());
      },
      [&](const Buffer& from, const Buffer& to) {
        return ZSTD_decompressDCtx(unpacker.get(), to.data(), to.size_bytes(), from.data(),
                                   from.size_bytes());
      });
}

/// The job is the data of one stripe. The direct calls have their tables made beforehand.
void compare_erasure() {
  constexpr int data = 8;
  constexpr int redundancy = 4;
  constexpr std::size_t block_bytes = job_bytes / data;
  constexpr std::size_t stripe_bytes = (data + redundancy) * block_bytes;
  constexpr std::size_t output_bytes = redundancy * block_bytes;
  const Device device = open_device("cpu");
  const Region region = Region::allocate(2 * stripe_bytes, device, MemoryKind::host);
  std::array<Buffer, data + redundancy> blocks;
  std::array<std::uint8_t*, data + redundancy> addresses{};
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    blocks[index] = region.buffer(index * block_bytes, block_bytes);
    addresses[index] = reinterpret_cast<std::uint8_t*>(blocks[index].data());
  }

  std::array<std::uint8_t, (data + redundancy) * data> matrix{};
  alignas(64) std::array<std::uint8_t, 32 * data * redundancy> tables{};
  gf_gen_cauchy1_matrix(matrix.data(), data + redundancy, data);
  ec_init_tables(data, redundancy, &matrix[data * data], tables.data());
  fill_with_text(region.buffer(0, job_bytes));
  ec_encode_data_base(block_bytes, data, redundancy, tables.data(), addresses.data(),
                      &addresses[data]);
  const Buffer whole = region.buffer(stripe_bytes, stripe_bytes);
  whole.write({blocks[0].data(), stripe_bytes});

  const erasure::Code code{data, redundancy};
  Engine engine;
  erasure::Context context{engine, device};
  const auto measure = [&](std::string_view name, erasure::Task& task, std::size_t first_input,
                           std::size_t first_output) {
    const std::size_t offset = first_output * block_bytes;
    compare(
        name, [&] { run_task(context, task); },
        [&] {
          ec_encode_data(block_bytes, data, redundancy, tables.data(), &addresses[first_input],
                         &addresses[first_output]);
        },
        [&] {
          check_and_spoil(region.buffer(offset, output_bytes), whole.slice(offset, output_bytes));
        });
  };
  erasure::Create create{code, std::span{blocks}.first(data), std::span{blocks}.last(redundancy)};
  measure("erasure create, 8+4", create, 0, data);

  run_task(context, create);
  const std::array<std::size_t, redundancy> missing{0, 1, 2, 3};
  std::array<std::uint8_t, data * data> inverse{};
  require(gf_invert_matrix(&matrix[redundancy * data], inverse.data(), data) == 0, "the inverse");
  ec_init_tables(data, redundancy, inverse.data(), tables.data());
  erasure::Recover recover{code, blocks, missing};
  measure("erasure recover 4 of 8+4", recover, redundancy, 0);
}

}  // namespace

void compare_codecs() {
  compare_deflate();
  compare_lz4();
  compare_zstd();
  compare_erasure();
}

}  // namespace headrace::bench
