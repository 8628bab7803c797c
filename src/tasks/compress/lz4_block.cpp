#include "tasks/compress/lz4_block.hpp"

#include <algorithm>
#include <climits>

#include "headrace/tasks/compress.hpp"

namespace headrace::compress {
namespace {

static_assert(max_lz4_block_bytes == LZ4_MAX_INPUT_SIZE);

constexpr std::size_t window_bytes = 65536;

const char* chars(Input bytes) noexcept { return reinterpret_cast<const char*>(bytes.data()); }
char* chars(Output bytes) noexcept { return reinterpret_cast<char*>(bytes.data()); }

int at_most(std::size_t bytes, std::size_t limit = INT_MAX) noexcept {
  return static_cast<int>(std::min(bytes, limit));
}

Written encoded(int result) noexcept {
  if (result <= 0) return Status::destination_too_small;
  return static_cast<std::size_t>(result);
}

/// Adds up the lengths in a block. Empty if it is malformed.
std::optional<std::size_t> decoded_size(Input block, std::size_t history_bytes) noexcept {
  std::size_t at = 0;
  const auto length = [&](std::size_t nibble) {
    std::size_t sum = nibble;
    for (bool more = nibble == 15; more && at < block.size(); ++at) {
      sum += std::to_integer<std::size_t>(block[at]);
      more = block[at] == std::byte{255};
    }
    return sum;
  };
  std::size_t size = 0;
  while (at < block.size()) {
    const auto token = std::to_integer<std::size_t>(block[at++]);
    const std::size_t literals = length(token >> 4);
    at += literals;
    size += literals;
    if (at == block.size()) return size;
    if (at + 2 > block.size()) break;
    const std::uint64_t offset = little_endian(block.subspan(at, 2));
    if (offset == 0 || offset > history_bytes + size) break;
    at += 2;
    size += 4 + length(token & 15);
  }
  return std::nullopt;
}

}  // namespace

Lz4Encoder::Lz4Encoder(int level) : level_(checked_level("lz4_level", level, 1, LZ4HC_CLEVEL_MAX)) {
  if (level_ >= 3) thorough_.emplace(LZ4_createStreamHC());
}

std::size_t Lz4Encoder::bound(std::size_t source_bytes) noexcept {
  return LZ4_compressBound(at_most(source_bytes, max_lz4_block_bytes));
}

Written Lz4Encoder::encode(Input source, Output destination) noexcept {
  if (source.size() > max_lz4_block_bytes) return Status::too_large;
  if (thorough_) {
    restart();
    return encode_next(source, destination);
  }
  return encoded(LZ4_compress_fast_extState(fast_.get(), chars(source), chars(destination),
                                            at_most(source.size()), at_most(destination.size()),
                                            1));
}

void Lz4Encoder::restart() noexcept {
  if (thorough_) {
    LZ4_resetStreamHC_fast(thorough_->get(), level_);
  } else {
    LZ4_initStream(fast_.get(), sizeof(LZ4_stream_t));
  }
}

Written Lz4Encoder::encode_next(Input source, Output destination) noexcept {
  const int bytes = at_most(source.size());
  const int room = at_most(destination.size());
  return encoded(thorough_ ? LZ4_compress_HC_continue(thorough_->get(), chars(source),
                                                      chars(destination), bytes, room)
                           : LZ4_compress_fast_continue(fast_.get(), chars(source),
                                                        chars(destination), bytes, room, 1));
}

Written decode_lz4_block(Input block, Output destination, std::size_t history_bytes) noexcept {
  if (block.size() > INT_MAX) return Status::too_large;
  const int history = at_most(history_bytes, window_bytes);
  const int result = LZ4_decompress_safe_usingDict(
      chars(block), chars(destination), at_most(block.size()),
      at_most(destination.size(), max_lz4_block_bytes), chars(destination) - history, history);
  if (result >= 0) return static_cast<std::size_t>(result);

  // liblz4 has one error for a bad block and for a full destination.
  const std::size_t needed_bytes = decoded_size(block, history).value_or(0);
  if (needed_bytes > destination.size()) return Status::destination_too_small;
  return needed_bytes > max_lz4_block_bytes ? Status::too_large : Status::corrupt_data;
}

}  // namespace headrace::compress
