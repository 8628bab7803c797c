#include "compute/cpu_place.hpp"

#include <cstdint>
#include <cstring>

#include "compute/decode.hpp"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu_place.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::compute::HWY_NAMESPACE {
namespace {

constexpr std::size_t cache_line_bytes = 64;
// An output this large will have left the core's own cache before anything reads it.
constexpr std::size_t uncached_output_bytes = std::size_t{16} << 20;

#if HWY_TARGET != HWY_SCALAR

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;

/// One `Lane` for each float, from any address.
template <typename Lane>
HWY_INLINE auto load(const std::byte* wire) {
  using Lanes = hn::Rebind<Lane, Floats>;
  return hn::BitCast(Lanes{}, hn::LoadU(hn::Repartition<std::uint8_t, Lanes>{},
                                        reinterpret_cast<const std::uint8_t*>(wire)));
}

template <typename Lane>
HWY_INLINE auto load_big_endian(const std::byte* wire) {
  const auto swapped = load<std::uint16_t>(wire);
  return hn::BitCast(hn::Rebind<Lane, Floats>{},
                     hn::Or(hn::ShiftLeft<8>(swapped), hn::ShiftRight<8>(swapped)));
}

template <typename Narrow>
HWY_INLINE auto widen(Narrow integers) {
  return hn::ConvertTo(Floats{}, hn::PromoteTo(Ints{}, integers));
}

// Bytes are shuffled only within blocks of 16, so each block first gets its own 12.
HWY_INLINE auto load_i24be(const std::byte* wire) {
  alignas(64) static constexpr std::int32_t words[] = {0, 1, 2, 0, 3, 4,  5,  0,
                                                       6, 7, 8, 0, 9, 10, 11, 0};
  alignas(16) static constexpr std::int32_t bytes[] = {0x00010202, 0x03040505, 0x06070808,
                                                       0x090A0B0B};
  const auto blocks =
      hn::TableLookupLanes(load<std::int32_t>(wire), hn::SetTableIndices(Ints{}, words));
  const auto high_aligned = hn::TableLookupBytes(blocks, hn::LoadDup128(Ints{}, bytes));
  return hn::ConvertTo(Floats{}, hn::ShiftRight<8>(high_aligned));
}

// Both halves convert exactly, so the sum rounds once, as a cast does.
HWY_INLINE auto load_u32le(const std::byte* wire) {
  const auto whole = load<std::uint32_t>(wire);
  const auto high = hn::BitCast(Ints{}, hn::ShiftRight<16>(whole));
  const auto low = hn::And(hn::BitCast(Ints{}, whole), hn::Set(Ints{}, 0xFFFF));
  return hn::MulAdd(hn::ConvertTo(Floats{}, high), hn::Set(Floats{}, 65536.0F),
                    hn::ConvertTo(Floats{}, low));
}

template <SampleType Type>
HWY_INLINE auto decode_vector(const std::byte* wire) {
  using enum SampleType;
  // clang-format off
  if constexpr (Type == u8) return widen(load<std::uint8_t>(wire));
  if constexpr (Type == i8) return widen(load<std::int8_t>(wire));
  if constexpr (Type == u16be) return widen(load_big_endian<std::uint16_t>(wire));
  if constexpr (Type == u16le) return widen(load<std::uint16_t>(wire));
  if constexpr (Type == i16be) return widen(load_big_endian<std::int16_t>(wire));
  if constexpr (Type == i16le) return widen(load<std::int16_t>(wire));
  if constexpr (Type == i24be) return load_i24be(wire);
  if constexpr (Type == u32le) return load_u32le(wire);
  if constexpr (Type == cu8) return hn::Sub(decode_vector<u8>(wire), hn::Set(Floats{}, cu8_zero));
  // clang-format on
}

#endif

template <SampleType Type>
HWY_INLINE void convert(const std::byte* HWY_RESTRICT wire, std::size_t wire_bytes,
                        float* HWY_RESTRICT out) {
  constexpr std::size_t width = describe(Type).component_bytes;
  std::size_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  const std::size_t lanes = hn::Lanes(Floats{});
  const std::size_t loaded_bytes = lanes * (width == 3 ? 4 : width);
  HWY_UNROLL(4)
  for (; done * width + loaded_bytes <= wire_bytes; done += lanes) {
    hn::StoreU(decode_vector<Type>(wire + done * width), Floats{}, out + done);
  }
#endif
  for (; done * width < wire_bytes; ++done) out[done] = decode_component(Type, wire + done * width);
}

/// Copies past the cache, which saves reading the destination first, or zeroes if `from` is null.
/// `to` and `bytes` are whole cache lines.
HWY_INLINE void stream(std::byte* HWY_RESTRICT to, const std::byte* HWY_RESTRICT from,
                       std::size_t bytes) {
#if HWY_TARGET == HWY_SCALAR
  from == nullptr ? std::memset(to, 0, bytes) : std::memcpy(to, from, bytes);
#else
  const hn::CappedTag<std::uint32_t, cache_line_bytes / 4> words;
  const hn::Repartition<std::uint8_t, decltype(words)> octets;
  HWY_UNROLL(4)
  for (std::size_t done = 0; done < bytes; done += hn::Lanes(octets)) {
    const auto loaded = from == nullptr
                            ? hn::Zero(octets)
                            : hn::LoadU(octets, reinterpret_cast<const std::uint8_t*>(from + done));
    hn::Stream(hn::BitCast(words, loaded), words, reinterpret_cast<std::uint32_t*>(to + done));
  }
#endif
}

/// `Type` is how one component lies on the wire, or `raw` for a plain copy.
template <SampleType Type>
void scatter(const Place& task) {
  constexpr SampleInfo info = describe(Type);
  const std::size_t payload_bytes = task.payload_bytes;
  const std::size_t slot_bytes = info.converted_bytes(payload_bytes);
  const std::byte* const source = task.source.data();
  std::byte* const samples = task.samples.data();
  std::byte* const payloads = task.payloads.empty() ? nullptr : task.payloads.data();
  std::byte* const mask = task.mask.empty() ? nullptr : task.mask.data();
  const bool streams =
      info.verbatim() && task.samples.size_bytes() >= uncached_output_bytes &&
      (reinterpret_cast<std::uintptr_t>(samples) | slot_bytes) % cache_line_bytes == 0;

  for (const auto [source_offset, slot] : task.placements) {
    std::byte* const out = samples + slot * slot_bytes;
    if (mask != nullptr) mask[slot] = static_cast<std::byte>(source_offset != Placement::missing);
    if (source_offset == Placement::missing) {
      if (streams) {
        stream(out, nullptr, slot_bytes);
      } else {
        std::memset(out, 0, slot_bytes);
      }
      if (payloads != nullptr) std::memset(payloads + slot * payload_bytes, 0, payload_bytes);
      continue;
    }
    const std::byte* const wire = source + source_offset;
    if constexpr (!info.verbatim()) {
      convert<Type>(wire, payload_bytes, reinterpret_cast<float*>(out));
    } else if (streams) {
      stream(out, wire, payload_bytes);
    } else {
      std::memcpy(out, wire, payload_bytes);
    }
    if (payloads != nullptr) std::memcpy(payloads + slot * payload_bytes, wire, payload_bytes);
  }
  if (streams) hwy::FlushStream();
}

void place(const Place& task) {
  using enum SampleType;
  switch (task.sample_type) {
      // clang-format off
    case raw: case f32le: case cf32le: return scatter<raw>(task);
    case u8: return scatter<u8>(task);
    case cu8: return scatter<cu8>(task);
    case i8: case ci8: return scatter<i8>(task);
    case u16be: return scatter<u16be>(task);
    case u16le: return scatter<u16le>(task);
    case i16be: case ci16be: return scatter<i16be>(task);
    case i16le: case ci16le: return scatter<i16le>(task);
    case i24be: return scatter<i24be>(task);
    case u32le: return scatter<u32le>(task);
      // clang-format on
  }
}

}  // namespace
}  // namespace headrace::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::compute {

HWY_EXPORT(place);

void place_on_cpu(const Place& task) noexcept { HWY_DYNAMIC_DISPATCH(place)(task); }

}  // namespace headrace::compute
#endif
