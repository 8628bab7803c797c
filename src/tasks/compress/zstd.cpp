#include "tasks/compress/zstd.hpp"

#include <zstd_errors.h>

namespace headrace::compress {
namespace {

bool lacks_room(std::size_t result) noexcept {
  return ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall;
}

}  // namespace

ZstdCodec::ZstdCodec(int level) {
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel,
                         checked_level("zstd_level", level, ZSTD_minCLevel(), ZSTD_maxCLevel()));
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
}

std::size_t ZstdCodec::bound(std::size_t source_bytes) noexcept {
  return ZSTD_compressBound(source_bytes);
}

Written ZstdCodec::compress(Input source, Output destination) noexcept {
  const std::size_t result = ZSTD_compress2(compressor_.get(), destination.data(),
                                            destination.size(), source.data(), source.size());
  if (!ZSTD_isError(result)) return result;
  return lacks_room(result) ? Status::destination_too_small : Status::device_failed;
}

Written ZstdCodec::decompress(Input source, Output destination) noexcept {
  return decode_frames(source, destination,
                       [&](Input& rest, Output room) { return decompress_frame(rest, room); });
}

// In one pass the destination is the window, so what a frame asks for is never allocated.
Written ZstdCodec::decompress_frame(Input& source, Output destination) noexcept {
  if (source.size() < 4) return Status::corrupt_data;
  // This keeps out the formats from before zstd 0.8, whose decoders do allocate.
  const std::uint64_t magic = little_endian(source.first(4));
  if (magic != ZSTD_MAGICNUMBER && !is_skippable_frame(magic)) return Status::corrupt_data;

  const std::size_t frame_bytes = ZSTD_findFrameCompressedSize(source.data(), source.size());
  if (ZSTD_isError(frame_bytes) || frame_bytes > source.size()) return Status::corrupt_data;
  const Input frame = source.first(frame_bytes);
  source = source.subspan(frame_bytes);

  const std::size_t result = ZSTD_decompressDCtx(decompressor_.get(), destination.data(),
                                                 destination.size(), frame.data(), frame.size());
  if (!ZSTD_isError(result)) return result;
  const bool said_to_fit =
      ZSTD_getFrameContentSize(frame.data(), frame.size()) <= destination.size();
  return lacks_room(result) && !said_to_fit ? Status::destination_too_small : Status::corrupt_data;
}

}  // namespace headrace::compress
