#include "bench/steps/reference_decoders.hpp"

#include <lz4frame.h>
#include <xxhash.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <memory>
#include <new>

namespace headrace::bench {
namespace {

using compress::Format;

/// What one call of a streaming decoder did.
struct Decoded {
  bool failed = false;
  bool at_frame_end = false;
  std::size_t read_bytes = 0;
  std::size_t written_bytes = 0;
};

template <typename Decode>
std::optional<Bytes> decode_stream(ByteView encoded, std::size_t most_bytes, Decode decode) {
  Bytes plain;
  std::array<std::byte, 16384> piece;
  while (true) {
    const Decoded call = decode(encoded, std::span<std::byte>{piece});
    if (call.failed || call.written_bytes > most_bytes - plain.size()) return std::nullopt;
    plain.insert(plain.end(), piece.data(), piece.data() + call.written_bytes);
    encoded = encoded.subspan(call.read_bytes);
    if (call.at_frame_end && encoded.empty()) return plain;
    if (call.read_bytes == 0 && call.written_bytes == 0) return std::nullopt;
  }
}

std::optional<Bytes> inflate_all(Format format, ByteView encoded, std::size_t most_bytes) {
  z_stream stream{};
  const int window_bits = format == Format::zlib   ? MAX_WBITS
                          : format == Format::gzip ? MAX_WBITS + 16
                                                   : -MAX_WBITS;
  if (inflateInit2(&stream, window_bits) != Z_OK) throw std::bad_alloc{};
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ender{&stream, inflateEnd};
  return decode_stream(encoded, most_bytes, [&](ByteView from, std::span<std::byte> to) {
    // zlib does not write to its input.
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(from.data()));
    stream.avail_in = static_cast<uInt>(from.size());
    stream.next_out = reinterpret_cast<Bytef*>(to.data());
    stream.avail_out = static_cast<uInt>(to.size());
    const int result = inflate(&stream, Z_NO_FLUSH);
    const Decoded call{result != Z_OK && result != Z_STREAM_END, result == Z_STREAM_END,
                       from.size() - stream.avail_in, to.size() - stream.avail_out};
    if (call.at_frame_end && format == Format::gzip) inflateReset(&stream);
    return call;
  });
}

std::optional<Bytes> read_zstd(ByteView encoded, std::size_t most_bytes) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx};
  if (!context) throw std::bad_alloc{};
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax,
                         ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  return decode_stream(encoded, most_bytes, [&](ByteView from, std::span<std::byte> to) {
    ZSTD_inBuffer in{from.data(), from.size(), 0};
    ZSTD_outBuffer out{to.data(), to.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context.get(), &out, &in);
    return Decoded{ZSTD_isError(result) != 0, result == 0, in.pos, out.pos};
  });
}

std::optional<Bytes> read_lz4_frames(ByteView encoded, std::size_t most_bytes) {
  LZ4F_dctx* made = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&made, LZ4F_VERSION)) != 0) {
    throw std::bad_alloc{};
  }
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> context{
      made, LZ4F_freeDecompressionContext};
  return decode_stream(encoded, most_bytes, [&](ByteView from, std::span<std::byte> to) {
    std::size_t read_bytes = from.size();
    std::size_t written_bytes = to.size();
    const std::size_t result = LZ4F_decompress(context.get(), to.data(), &written_bytes,
                                               from.data(), &read_bytes, nullptr);
    return Decoded{LZ4F_isError(result) != 0, result == 0, read_bytes, written_bytes};
  });
}

/// Takes a little-endian number off the front.
std::optional<std::size_t> take_number(ByteView& from, std::size_t size_bytes) noexcept {
  if (from.size() < size_bytes) return std::nullopt;
  std::size_t number = 0;
  for (std::size_t at = 0; at < size_bytes; ++at) {
    number |= std::to_integer<std::size_t>(from[at]) << (8 * at);
  }
  from = from.subspan(size_bytes);
  return number;
}

std::optional<std::size_t> take_lz4_length(ByteView& from, std::size_t nibble) noexcept {
  std::size_t length = nibble;
  for (bool more = nibble == 15; more;) {
    const auto part = take_number(from, 1);
    if (!part) return std::nullopt;
    length += *part;
    more = *part == 255;
  }
  return length;
}

/// Appends a block to `plain`. Matches may reach back as far as `history_start`.
bool append_lz4_block(ByteView block, Bytes& plain, std::size_t history_start,
                      std::size_t most_bytes) {
  constexpr std::size_t least_match = 4;
  while (const auto token = take_number(block, 1)) {
    const auto literals = take_lz4_length(block, *token >> 4);
    if (!literals || *literals > block.size() || *literals > most_bytes - plain.size()) break;
    plain.insert(plain.end(), block.data(), block.data() + *literals);
    block = block.subspan(*literals);
    if (block.empty()) return true;
    const std::size_t distance = take_number(block, 2).value_or(0);
    const auto match = take_lz4_length(block, *token & 15);
    if (distance == 0 || distance > plain.size() - history_start || !match ||
        *match + least_match > most_bytes - plain.size()) {
      break;
    }
    for (std::size_t left = *match + least_match; left != 0; --left) {
      plain.push_back(plain[plain.size() - distance]);
    }
  }
  return false;
}

std::optional<Bytes> read_lz4_stream(compress::Lz4Options options, ByteView encoded,
                                     std::size_t most_bytes) {
  constexpr std::size_t stored_bit = 0x80000000;
  Bytes plain;
  while (!encoded.empty()) {
    const auto word = take_number(encoded, 4);
    if (word == 0U && encoded.empty()) break;  // A frame's end mark.
    if (word.value_or(0) == 0 || (*word & ~stored_bit) > encoded.size()) return std::nullopt;
    const ByteView block = encoded.first(*word & ~stored_bit);
    encoded = encoded.subspan(block.size());
    if (options.block_checksums &&
        take_number(encoded, 4) != XXH32(block.data(), block.size(), 0)) {
      return std::nullopt;
    }
    if ((*word & stored_bit) != 0) {
      if (block.size() > most_bytes - plain.size()) return std::nullopt;
      plain.insert(plain.end(), block.begin(), block.end());
    } else if (!append_lz4_block(block, plain, options.dependent_blocks ? 0 : plain.size(),
                                 most_bytes)) {
      return std::nullopt;
    }
  }
  return plain;
}

}  // namespace

std::optional<Bytes> reference_decompress(Format format, compress::Lz4Options lz4, ByteView encoded,
                                          std::size_t most_bytes) {
  switch (format) {
    case Format::lz4_block: {
      Bytes plain;
      if (!append_lz4_block(encoded, plain, 0, most_bytes)) return std::nullopt;
      return plain;
    }
    case Format::lz4_stream:
      return read_lz4_stream(lz4, encoded, most_bytes);
    case Format::lz4_frame:
      return read_lz4_frames(encoded, most_bytes);
    case Format::zstd:
      return read_zstd(encoded, most_bytes);
    default:
      return inflate_all(format, encoded, most_bytes);
  }
}

}  // namespace headrace::bench
