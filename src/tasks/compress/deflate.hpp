#pragma once

#include <libdeflate.h>
#define ZLIB_CONST
#include <zlib.h>

#include "headrace/tasks/compress.hpp"
#include "tasks/compress/codec.hpp"

namespace headrace::compress {

/// The formats `deflate`, `zlib` and `gzip`.
class DeflateCodec {
 public:
  /// Throws SetupError.
  explicit DeflateCodec(int level);
  DeflateCodec(const DeflateCodec&) = delete;
  DeflateCodec& operator=(const DeflateCodec&) = delete;
  ~DeflateCodec();

  static std::size_t bound(Format format, std::size_t source_bytes) noexcept;
  Written compress(Format format, Input source, Output destination) noexcept;
  Written decompress(Format format, Input source, Output destination) noexcept;

 private:
  Written decompress_one(Format format, Input& source, Output destination) noexcept;
  bool expands_past(Format format, Input source, std::size_t limit_bytes) noexcept;

  Owned<libdeflate_compressor, libdeflate_free_compressor> compressor_;
  Owned<libdeflate_decompressor, libdeflate_free_decompressor> decompressor_;
  z_stream inflater_{};
};

}  // namespace headrace::compress
