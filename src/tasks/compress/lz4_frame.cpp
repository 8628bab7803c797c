#include "tasks/compress/lz4_frame.hpp"

#include <xxhash.h>

#include <algorithm>
#include <optional>

#include "core/arithmetic.hpp"

namespace headrace::compress {
namespace {

constexpr std::size_t word_bytes = 4;
constexpr std::uint32_t frame_magic = 0x184D2204;
constexpr std::uint32_t end_mark = 0;
constexpr std::uint32_t stored_bit = 0x80000000;  // In a block's length: it is not compressed.

// A frame descriptor's first two bytes, as a little-endian number.
constexpr unsigned has_dictionary_id = 0x01;
constexpr unsigned has_content_checksum = 0x04;
constexpr unsigned has_content_size = 0x08;
constexpr unsigned has_block_checksums = 0x10;
constexpr unsigned has_independent_blocks = 0x20;
constexpr unsigned version_1 = 0x40;
constexpr unsigned version_and_reserved_bits = 0x8FC2;
constexpr unsigned block_code_shift = 12;
constexpr unsigned smallest_block_code = 4;

constexpr std::size_t block_bytes_of(std::uint64_t code) noexcept {
  return std::size_t{256} << (2 * code);
}

// What we write: 64 KiB blocks, the content's size and its checksum.
constexpr std::size_t our_block_bytes = block_bytes_of(smallest_block_code);
constexpr std::size_t our_descriptor_bytes = 2 + 8;
constexpr std::size_t our_header_bytes = word_bytes + our_descriptor_bytes + 1;
constexpr std::size_t our_framing_bytes = our_header_bytes + 2 * word_bytes;

std::uint32_t checksum(Input bytes) noexcept { return XXH32(bytes.data(), bytes.size(), 0); }
std::uint32_t header_checksum(Input descriptor) noexcept {
  return checksum(descriptor) >> 8 & 0xFF;
}

/// Writes a little-endian number at the front of `to`, which has the room, and moves past it.
void put(Output& to, std::uint64_t value, std::size_t bytes = word_bytes) noexcept {
  for (std::size_t at = 0; at < bytes; ++at) to[at] = static_cast<std::byte>(value >> (8 * at));
  to = to.subspan(bytes);
}

/// Takes bytes off the front of `from`. Empty if it has too few.
std::optional<Input> take(Input& from, std::size_t bytes) noexcept {
  if (bytes > from.size()) return std::nullopt;
  const Input front = from.first(bytes);
  from = from.subspan(bytes);
  return front;
}

std::optional<std::uint64_t> take_number(Input& from, std::size_t bytes = word_bytes) noexcept {
  const auto front = take(from, bytes);
  return front ? std::optional{little_endian(*front)} : std::nullopt;
}

Written store(Input block, Output destination) noexcept {
  if (block.size() > destination.size()) return Status::destination_too_small;
  std::ranges::copy(block, destination.begin());
  return block.size();
}

/// Takes blocks off the front of `source`, until it is used up or an end mark is next.
Written read_blocks(Lz4Options options, std::size_t max_block_bytes, Input& source,
                    Output destination) noexcept {
  std::size_t total_bytes = 0;
  while (source.size() >= word_bytes && little_endian(source.first(word_bytes)) != end_mark) {
    const std::uint64_t length = *take_number(source);
    const auto block = take(source, length & ~stored_bit);
    if (!block || (options.block_checksums && take_number(source) != checksum(*block))) {
      return Status::corrupt_data;
    }
    const Output room = destination.subspan(total_bytes);
    const Written written =
        (length & stored_bit) != 0
            ? store(*block, room)
            : decode_lz4_block(*block, room, options.dependent_blocks ? total_bytes : 0);
    if (!written) return written;
    if (written.bytes > max_block_bytes) return Status::corrupt_data;
    total_bytes += written.bytes;
  }
  return total_bytes;
}

struct FrameHeader {
  Lz4Options options;
  std::size_t max_block_bytes = 0;
  bool content_checksum = false;
  std::optional<std::uint64_t> content_bytes;
};

/// Takes what follows a frame's magic number. Empty if that is not a header.
std::optional<FrameHeader> take_header(Input& source) noexcept {
  if (source.size() < 2) return std::nullopt;
  const std::uint64_t bits = little_endian(source.first(2));
  const auto has = [&](unsigned flag) { return (bits & flag) != 0; };
  const std::uint64_t block_code = bits >> block_code_shift;
  const auto descriptor =
      take(source, 2 + (has(has_content_size) ? 8 : 0) + (has(has_dictionary_id) ? 4 : 0));
  if (!descriptor || take_number(source, 1) != header_checksum(*descriptor) ||
      (bits & version_and_reserved_bits) != version_1 || block_code < smallest_block_code) {
    return std::nullopt;
  }
  FrameHeader header{.options = {.block_checksums = has(has_block_checksums),
                                 .dependent_blocks = !has(has_independent_blocks)},
                     .max_block_bytes = block_bytes_of(block_code),
                     .content_checksum = has(has_content_checksum)};
  if (has(has_content_size)) header.content_bytes = little_endian(descriptor->subspan(2, 8));
  return header;
}

Written read_frame(Input& source, Output destination) noexcept {
  const std::uint64_t magic = take_number(source).value_or(0);
  if (is_skippable_frame(magic)) {
    const auto length = take_number(source);
    if (!length || !take(source, *length)) return Status::corrupt_data;
    return std::size_t{0};
  }
  if (magic != frame_magic) return Status::corrupt_data;
  const auto header = take_header(source);
  if (!header) return Status::corrupt_data;

  const Written content =
      read_blocks(header->options, header->max_block_bytes, source, destination);
  if (!content) {
    const bool said_to_fit = header->content_bytes && *header->content_bytes <= destination.size();
    return said_to_fit ? Status::corrupt_data : content.status;
  }
  if (take_number(source) != end_mark ||
      header->content_bytes.value_or(content.bytes) != content.bytes ||
      (header->content_checksum &&
       take_number(source) != checksum(destination.first(content.bytes)))) {
    return Status::corrupt_data;
  }
  return content;
}

}  // namespace

std::size_t lz4_stream_bound(std::size_t source_bytes) noexcept {
  return source_bytes + 2 * word_bytes * detail::divide_up(source_bytes, our_block_bytes);
}

Written write_lz4_stream(Lz4Encoder& encoder, Lz4Options options, Input source,
                         Output destination) noexcept {
  const std::size_t framing_bytes = options.block_checksums ? 2 * word_bytes : word_bytes;
  if (options.dependent_blocks) encoder.restart();
  Output rest = destination;
  while (!source.empty()) {
    if (rest.size() <= framing_bytes) return Status::destination_too_small;
    const Input data = *take(source, std::min(source.size(), our_block_bytes));
    const Output room = rest.subspan(word_bytes, rest.size() - framing_bytes);
    // A block that does not shrink is stored as it is.
    const Output smaller = room.first(std::min(room.size(), data.size() - 1));
    const Written encoded = options.dependent_blocks ? encoder.encode_next(data, smaller)
                                                     : encoder.encode(data, smaller);
    const Written block = encoded ? encoded : store(data, room);
    if (!block) return block;
    put(rest, encoded ? block.bytes : block.bytes | stored_bit);
    rest = rest.subspan(block.bytes);
    if (options.block_checksums) put(rest, checksum(room.first(block.bytes)));
  }
  return destination.size() - rest.size();
}

Written read_lz4_stream(Lz4Options options, Input source, Output destination) noexcept {
  const Written content = read_blocks(options, max_lz4_block_bytes, source, destination);
  if (!content || source.empty()) return content;
  // What is left may be the end mark of the frame that the blocks were cut from.
  return source.size() == word_bytes ? content : Status::corrupt_data;
}

std::size_t lz4_frame_bound(std::size_t source_bytes) noexcept {
  return lz4_stream_bound(source_bytes) + our_framing_bytes;
}

Written write_lz4_frame(Lz4Encoder& encoder, Lz4Options options, Input source,
                        Output destination) noexcept {
  if (destination.size() < our_framing_bytes) return Status::destination_too_small;
  const unsigned bits = version_1 | has_content_size | has_content_checksum |
                        (options.block_checksums ? has_block_checksums : 0) |
                        (options.dependent_blocks ? 0 : has_independent_blocks) |
                        smallest_block_code << block_code_shift;
  Output rest = destination;
  put(rest, frame_magic);
  put(rest, bits, 2);
  put(rest, source.size(), 8);
  put(rest, header_checksum(destination.subspan(word_bytes, our_descriptor_bytes)), 1);

  const Written blocks = write_lz4_stream(encoder, options, source,
                                          rest.first(destination.size() - our_framing_bytes));
  if (!blocks) return blocks;
  rest = rest.subspan(blocks.bytes);
  put(rest, end_mark);
  put(rest, checksum(source));
  return blocks.bytes + our_framing_bytes;
}

Written read_lz4_frames(Input source, Output destination) noexcept {
  return decode_frames(source, destination, read_frame);
}

}  // namespace headrace::compress
