#pragma once

#include "headrace/tasks/compress.hpp"
#include "tasks/compress/lz4_block.hpp"

// The framing around liblz4's blocks. Its own frame API cannot leave out the header, refuses a
// destination smaller than the worst case, and decodes through buffers that it allocates.

namespace headrace::compress {

std::size_t lz4_stream_bound(std::size_t source_bytes) noexcept;
Written write_lz4_stream(Lz4Encoder& encoder, Lz4Options options, Input source,
                         Output destination) noexcept;
Written read_lz4_stream(Lz4Options options, Input source, Output destination) noexcept;

std::size_t lz4_frame_bound(std::size_t source_bytes) noexcept;
Written write_lz4_frame(Lz4Encoder& encoder, Lz4Options options, Input source,
                        Output destination) noexcept;
Written read_lz4_frames(Input source, Output destination) noexcept;

}  // namespace headrace::compress
