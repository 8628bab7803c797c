#include "tasks/compress/deflate.hpp"

#include <algorithm>
#include <array>
#include <climits>

namespace headrace::compress {
namespace {

struct Wrapper {
  decltype(&libdeflate_deflate_compress_bound) bound;
  decltype(&libdeflate_deflate_compress) compress;
  decltype(&libdeflate_deflate_decompress_ex) decompress;
  int zlib_window_bits;  // How zlib is told the format.
};

constexpr Wrapper wrapper_of(Format format) noexcept {
  switch (format) {
    case Format::zlib:
      return {libdeflate_zlib_compress_bound, libdeflate_zlib_compress,
              libdeflate_zlib_decompress_ex, MAX_WBITS};
    case Format::gzip:
      return {libdeflate_gzip_compress_bound, libdeflate_gzip_compress,
              libdeflate_gzip_decompress_ex, MAX_WBITS + 16};
    default:
      return {libdeflate_deflate_compress_bound, libdeflate_deflate_compress,
              libdeflate_deflate_decompress_ex, -MAX_WBITS};
  }
}

}  // namespace

DeflateCodec::DeflateCodec(int level)
    : compressor_(libdeflate_alloc_compressor(checked_level("deflate_level", level, 0, 12))),
      decompressor_(libdeflate_alloc_decompressor()) {
  // A dictionary makes zlib allocate its window now, and not during a task.
  const Bytef dictionary = 0;
  if (inflateInit2(&inflater_, -MAX_WBITS) != Z_OK ||
      inflateSetDictionary(&inflater_, &dictionary, 1) != Z_OK) {
    inflateEnd(&inflater_);
    throw SetupError("cannot set up zlib: out of memory; use fewer worker threads");
  }
}

DeflateCodec::~DeflateCodec() { inflateEnd(&inflater_); }

std::size_t DeflateCodec::bound(Format format, std::size_t source_bytes) noexcept {
  return wrapper_of(format).bound(nullptr, source_bytes);
}

Written DeflateCodec::compress(Format format, Input source, Output destination) noexcept {
  const std::size_t bytes = wrapper_of(format).compress(
      compressor_.get(), source.data(), source.size(), destination.data(), destination.size());
  if (bytes == 0) return Status::destination_too_small;
  return bytes;
}

Written DeflateCodec::decompress(Format format, Input source, Output destination) noexcept {
  return decode_frames(source, destination, [&](Input& rest, Output room) -> Written {
    const Written member = decompress_one(format, rest, room);
    if (member && format != Format::gzip && !rest.empty()) return Status::corrupt_data;
    return member;
  });
}

Written DeflateCodec::decompress_one(Format format, Input& source, Output destination) noexcept {
  std::size_t read_bytes = 0;
  std::size_t written_bytes = 0;
  const libdeflate_result result = wrapper_of(format).decompress(
      decompressor_.get(), source.data(), source.size(), destination.data(), destination.size(),
      &read_bytes, &written_bytes);
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE && expands_past(format, source, destination.size())) {
    return Status::destination_too_small;
  }
  if (result != LIBDEFLATE_SUCCESS || read_bytes > source.size()) return Status::corrupt_data;
  source = source.subspan(read_bytes);
  return written_bytes;
}

// libdeflate decodes zeros past the end of a truncated source, and these can fill a destination
// that the whole source would fit. zlib stops where the source does, so it tells the two apart.
bool DeflateCodec::expands_past(Format format, Input source, std::size_t limit_bytes) noexcept {
  inflateReset2(&inflater_, wrapper_of(format).zlib_window_bits);
  std::array<Bytef, 16384> discarded;
  int result = Z_OK;
  while (result == Z_OK && inflater_.total_out <= limit_bytes) {
    const Input rest = source.subspan(inflater_.total_in);
    inflater_.next_in = reinterpret_cast<const Bytef*>(rest.data());
    inflater_.avail_in = static_cast<uInt>(std::min<std::size_t>(rest.size(), UINT_MAX));
    inflater_.next_out = discarded.data();
    inflater_.avail_out = discarded.size();
    result = inflate(&inflater_, Z_NO_FLUSH);
  }
  inflater_.next_out = nullptr;
  return inflater_.total_out > limit_bytes;
}

}  // namespace headrace::compress
