#pragma once

#include <cstddef>
#include <optional>

#include "bench/step.hpp"
#include "headrace/tasks/compress.hpp"

namespace headrace::bench {

/// Decompresses by other means than the compress library's: zlib for the deflate formats, a plain
/// decoder for LZ4 blocks, liblz4's frame reader, and zstd's streaming reader. Empty if `encoded`
/// is not wholly of the format, or holds more than `most_bytes`.
std::optional<Bytes> reference_decompress(compress::Format format, compress::Lz4Options lz4,
                                          ByteView encoded, std::size_t most_bytes);

}  // namespace headrace::bench
