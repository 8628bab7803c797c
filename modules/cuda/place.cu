// A warp moves one tile of one payload at a time. It loads the aligned 16-byte words that cover the
// tile into shared memory, and builds aligned 16-byte words of the output from there. So both sides
// are wide and coalesced, whatever the payload's offset and size. Only the ends of an output that
// is itself misaligned take narrow stores.

#include <algorithm>
#include <utility>

#include "core/arithmetic.hpp"
#include "kernels.hpp"

namespace headrace::cuda {
namespace {

using compute::Placement;

constexpr unsigned warp_size = 32;
constexpr unsigned warps = 8;
constexpr unsigned word_bytes = sizeof(uint4);
// Whole words, and whole samples of every type.
constexpr unsigned tile_bytes = 3 * warp_size * word_bytes;
// One more for a misaligned tile, and one for the last funnel shift to look into.
constexpr unsigned tile_words = tile_bytes / word_bytes + 2;
constexpr unsigned tiles_per_block = 32;

struct Zeros {
  using Unit = std::uint8_t;
  __device__ Unit unit(unsigned /*index*/) const { return 0; }
  __device__ uint4 word(unsigned /*index*/) const { return {}; }
};

struct Bytes {
  using Unit = std::uint8_t;
  const uint4* tile;
  unsigned start;

  __device__ Unit unit(unsigned index) const {
    return reinterpret_cast<const std::uint8_t*>(tile)[start + index];
  }
  __device__ uint4 word(unsigned index) const {
    const unsigned offset = start + index;
    if (offset % word_bytes == 0) return tile[offset / word_bytes];
    const unsigned* const parts = reinterpret_cast<const unsigned*>(tile) + offset / 4;
    const unsigned shift = offset % 4 * 8;
    return {__funnelshift_r(parts[0], parts[1], shift), __funnelshift_r(parts[1], parts[2], shift),
            __funnelshift_r(parts[2], parts[3], shift), __funnelshift_r(parts[3], parts[4], shift)};
  }
};

template <SampleType type>
__device__ float decode(const std::uint8_t* bytes) {
  using enum SampleType;
  if constexpr (type == u8) {
    return bytes[0];
  } else if constexpr (type == cu8) {
    return bytes[0] - 127.5F;
  } else if constexpr (type == i8 || type == ci8) {
    return static_cast<std::int8_t>(bytes[0]);
  } else if constexpr (type == u16be) {
    return bytes[0] << 8 | bytes[1];
  } else if constexpr (type == u16le) {
    return bytes[1] << 8 | bytes[0];
  } else if constexpr (type == i16be || type == ci16be) {
    return static_cast<std::int16_t>(bytes[0] << 8 | bytes[1]);
  } else if constexpr (type == i16le || type == ci16le) {
    return static_cast<std::int16_t>(bytes[1] << 8 | bytes[0]);
  } else if constexpr (type == i24be) {
    return static_cast<std::int8_t>(bytes[0]) * 65536 + (bytes[1] << 8 | bytes[2]);
  } else {
    static_assert(type == u32le);
    return unsigned{bytes[3]} << 24 | bytes[2] << 16 | bytes[1] << 8 | bytes[0];
  }
}

template <SampleType type>
struct Floats {
  using Unit = float;
  static constexpr unsigned component_bytes = describe(type).component_bytes;
  Bytes bytes;

  __device__ Unit unit(unsigned index) const {
    return decode<type>(reinterpret_cast<const std::uint8_t*>(bytes.tile) + bytes.start +
                        index * component_bytes);
  }
  __device__ uint4 word(unsigned index) const {
    return {__float_as_uint(unit(index)), __float_as_uint(unit(index + 1)),
            __float_as_uint(unit(index + 2)), __float_as_uint(unit(index + 3))};
  }
};

/// The warp writes `count` units of `from`.
template <typename Source>
__device__ void store(std::byte* address, unsigned count, Source from, unsigned lane) {
  using Unit = typename Source::Unit;
  constexpr unsigned per_word = word_bytes / sizeof(Unit);
  Unit* const to = reinterpret_cast<Unit*>(address);
  const unsigned to_boundary = -reinterpret_cast<std::uintptr_t>(to) % word_bytes / sizeof(Unit);
  const unsigned head = min(count, to_boundary);
  const unsigned tail = count - (count - head) % per_word;
  if (lane < head) to[lane] = from.unit(lane);
  for (unsigned index = head + lane * per_word; index < tail; index += warp_size * per_word) {
    *reinterpret_cast<uint4*>(to + index) = from.word(index);
  }
  if (tail + lane < count) to[tail + lane] = from.unit(tail + lane);
}

/// The part of an aligned word that lies within the task's source, for a word at either end of
/// that.
__device__ __noinline__ uint4 load_edge(const uint4* word, const std::byte* begin,
                                        const std::byte* end) {
  uint4 loaded{};
  for (unsigned at = 0; at < word_bytes; ++at) {
    const std::byte* const byte = reinterpret_cast<const std::byte*>(word) + at;
    if (byte >= begin && byte < end) reinterpret_cast<std::byte*>(&loaded)[at] = *byte;
  }
  return loaded;
}

/// The warp fills `tile` with `count` bytes from `offset` of the source.
__device__ Bytes load(const PlaceArguments& task, std::size_t offset, unsigned count, uint4* tile,
                      unsigned lane) {
  const std::byte* const from = task.source + offset;
  const std::byte* const end = task.source + task.source_bytes;
  const unsigned start = reinterpret_cast<std::uintptr_t>(from) % word_bytes;
  const auto* const words = reinterpret_cast<const uint4*>(from - start);
  const unsigned word_count = (start + count + word_bytes - 1) / word_bytes;
  constexpr unsigned rounds = (tile_words + warp_size - 1) / warp_size;
  uint4 loaded[rounds];
#pragma unroll
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned index = round * warp_size + lane;
    if (index >= word_count) continue;
    const auto* const word = reinterpret_cast<const std::byte*>(words + index);
    loaded[round] = word >= task.source && word + word_bytes <= end
                        ? __ldcs(words + index)
                        : load_edge(words + index, task.source, end);
  }
  __syncwarp();  // The previous tile has been read.
#pragma unroll
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned index = round * warp_size + lane;
    if (index < word_count) tile[index] = loaded[round];
  }
  __syncwarp();
  return {tile, start};
}

template <SampleType type>
__global__ void __launch_bounds__(warps* warp_size)
    place(PlaceArguments task, unsigned tiles_per_payload, unsigned payloads_per_block) {
  constexpr SampleInfo info = describe(type);
  __shared__ uint4 tiles[warps][tile_words];
  __shared__ uint2 placements[tiles_per_block];

  // The list is in host memory, so the block fetches its part once.
  const unsigned first = blockIdx.x * payloads_per_block;
  const unsigned payloads = min(payloads_per_block, task.count - first);
  if (threadIdx.x < payloads) {
    const uint2 placement = reinterpret_cast<const uint2*>(task.placements)[first + threadIdx.x];
    placements[threadIdx.x] = placement;
    if (task.mask != nullptr && blockIdx.y == 0) {
      task.mask[placement.y] = static_cast<std::byte>(placement.x != Placement::missing);
    }
  }
  __syncthreads();

  const unsigned warp = threadIdx.x / warp_size;
  const unsigned lane = threadIdx.x % warp_size;
  for (unsigned item = blockIdx.y * warps + warp; item < payloads * tiles_per_payload;
       item += gridDim.y * warps) {
    const auto [source_offset, slot] = placements[item / tiles_per_payload];
    const unsigned begin = item % tiles_per_payload * tile_bytes;
    const unsigned count = min(tile_bytes, task.payload_bytes - begin);
    const std::size_t wire_offset = std::size_t{slot} * task.payload_bytes + begin;
    std::byte* const samples = task.samples + info.converted_bytes(wire_offset);

    if (source_offset == Placement::missing) {
      store(samples, info.converted_bytes(count), Zeros{}, lane);
      if (task.payloads != nullptr) store(task.payloads + wire_offset, count, Zeros{}, lane);
      continue;
    }
    const Bytes bytes = load(task, std::size_t{source_offset} + begin, count, tiles[warp], lane);
    if constexpr (info.verbatim()) {
      store(samples, count, bytes, lane);
    } else {
      store(samples, count / info.component_bytes, Floats<type>{bytes}, lane);
    }
    if (task.payloads != nullptr) store(task.payloads + wire_offset, count, bytes, lane);
  }
}

template <std::size_t... types>
auto kernel_for(SampleType type, std::index_sequence<types...> /*all*/) {
  using Kernel = void (*)(PlaceArguments, unsigned, unsigned);
  const Kernel kernels[] = {place<static_cast<SampleType>(types)>...};
  return kernels[static_cast<std::size_t>(type)];
}

}  // namespace

cudaError_t launch_place(SampleType type, const PlaceArguments& arguments,
                         cudaStream_t stream) noexcept {
  static_assert(sizeof(Placement) == sizeof(uint2) && offsetof(Placement, slot) == 4);
  PlaceArguments task = arguments;
  unsigned tiles_per_payload = detail::divide_up(task.payload_bytes, tile_bytes);
  unsigned payloads_per_block = std::max(tiles_per_block / tiles_per_payload, 1U);
  const dim3 grid(detail::divide_up(task.count, payloads_per_block),
                  detail::divide_up(tiles_per_payload, tiles_per_block));
  void* parameters[] = {&task, &tiles_per_payload, &payloads_per_block};
  const auto kernel = kernel_for(type, std::make_index_sequence<sample_types().size()>{});
  return cudaLaunchKernel(kernel, grid, warps * warp_size, parameters, 0, stream);
}

}  // namespace headrace::cuda
