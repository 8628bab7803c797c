#include "bench/remote/pattern.hpp"

#include <xxhash.h>

#include <algorithm>

#include "bench/steps/task_stage.hpp"
#include "core/arithmetic.hpp"

namespace headrace::bench::remote {
namespace {

constexpr std::size_t period = 256;

}  // namespace

Pattern::Pattern(std::size_t packet_bytes)
    : packet_bytes_(packet_bytes), noise_(packet_bytes + period) {
  for (std::size_t at = 0; at < noise_.size(); ++at) {
    noise_[at] = static_cast<std::byte>(detail::splitmix64(0, at));
  }
}

std::span<const std::byte> Pattern::body(std::uint64_t index) const noexcept {
  return std::span{noise_}.subspan(index % period, packet_bytes_ - 1);
}

void Pattern::write_payload(std::uint64_t index, std::byte* packet) const noexcept {
  *packet = static_cast<std::byte>(index);
  std::ranges::copy(body(index), packet + 1);
}

bool Pattern::matches(std::span<const std::byte> packet, std::uint64_t index) const noexcept {
  return !packet.empty() && packet.front() == static_cast<std::byte>(index) &&
         same_bytes(packet.subspan(1), body(index));
}

bool Pattern::matches(std::span<const std::byte> packet) const noexcept {
  return !packet.empty() && matches(packet, std::to_integer<std::uint64_t>(packet.front()));
}

std::uint64_t digest(std::span<const std::byte> bytes) noexcept {
  while (!bytes.empty() && bytes.back() == std::byte{0}) bytes = bytes.first(bytes.size() - 1);
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace headrace::bench::remote
