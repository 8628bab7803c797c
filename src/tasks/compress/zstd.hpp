#pragma once

#include <zstd.h>

#include "tasks/compress/codec.hpp"

namespace headrace::compress {

class ZstdCodec {
 public:
  /// Throws SetupError.
  explicit ZstdCodec(int level);

  static std::size_t bound(std::size_t source_bytes) noexcept;
  Written compress(Input source, Output destination) noexcept;
  Written decompress(Input source, Output destination) noexcept;

 private:
  Written decompress_frame(Input& source, Output destination) noexcept;

  Owned<ZSTD_CCtx, ZSTD_freeCCtx> compressor_{ZSTD_createCCtx()};
  Owned<ZSTD_DCtx, ZSTD_freeDCtx> decompressor_{ZSTD_createDCtx()};
};

}  // namespace headrace::compress
