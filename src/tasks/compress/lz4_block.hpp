#pragma once

#include <lz4.h>
#include <lz4hc.h>

#include <optional>

#include "tasks/compress/codec.hpp"

namespace headrace::compress {

class Lz4Encoder {
 public:
  /// Throws SetupError.
  explicit Lz4Encoder(int level);

  static std::size_t bound(std::size_t source_bytes) noexcept;

  /// A block that stands alone.
  Written encode(Input source, Output destination) noexcept;

  /// After `restart()`, each block from `encode_next()` may refer to the sources of those before.
  void restart() noexcept;
  Written encode_next(Input source, Output destination) noexcept;

 private:
  int level_;
  Owned<LZ4_stream_t, LZ4_freeStream> fast_{LZ4_createStream()};
  std::optional<Owned<LZ4_streamHC_t, LZ4_freeStreamHC>> thorough_;
};

/// The block may refer to the `history_bytes` that lie just before `destination`.
Written decode_lz4_block(Input block, Output destination, std::size_t history_bytes = 0) noexcept;

}  // namespace headrace::compress
