#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace::detail {

inline constexpr std::size_t kib = std::size_t{1} << 10;
inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::size_t gib = std::size_t{1} << 30;

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) noexcept {
  return (value + unit - 1) / unit;
}

constexpr std::size_t round_up(std::size_t value, std::size_t unit) noexcept {
  return divide_up(value, unit) * unit;
}

constexpr std::size_t round_down(std::size_t value, std::size_t unit) noexcept {
  return value / unit * unit;
}

/// Output number `position`, from 0, of the SplitMix64 generator. Unlike the standard library's
/// distributions, it is the same on every machine.
constexpr std::uint64_t splitmix64(std::uint64_t seed, std::uint64_t position) noexcept {
  std::uint64_t bits = seed + (position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace headrace::detail
