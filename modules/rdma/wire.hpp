#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/arithmetic.hpp"
#include "headrace/tasks/rdma.hpp"

// The bytes that two ends exchange. Numbers are big-endian.
namespace headrace::rdma {

inline constexpr std::uint8_t protocol_version = 1;
/// 16 MiB, and room for a header.
inline constexpr std::size_t max_message_bytes = 16 * detail::mib + 64 * detail::kib;
/// The most messages that a stream's sender is allowed ahead of its receiver.
inline constexpr std::uint32_t max_credits = 1024;

enum class Service : std::uint8_t { stream = 1, tasks };

/// What a greeting is: a request, or the answer to one.
enum class Verdict : std::uint8_t {
  request,
  accepted,
  stranger,
  other_service,
  too_large,
  busy,
  failed,
};

/// The private data of a request to connect, and of its answer. What does not apply is zero.
struct Greeting {
  using Bytes = std::array<std::byte, 32>;

  Service service = Service::stream;
  Verdict verdict = Verdict::request;
  /// Streams: the sender's largest message, or the size of the receiver's buffers.
  std::uint32_t message_bytes = 0;
  /// An accepted stream: the word to which the sender writes when it ends.
  std::uint32_t end_key = 0;
  std::uint64_t end_address = 0;
  /// Tasks, unless refused: the number that this end's descriptors are sealed with.
  std::uint64_t identity = 0;

  Bytes encode() const noexcept;
  /// Nothing unless every field is as this version has it. The network may add bytes at the end.
  static std::optional<Greeting> decode(std::span<const std::byte> bytes) noexcept;
};

/// What a `Descriptor` says.
struct ExportedRange {
  std::uint64_t address = 0;
  std::uint64_t size_bytes = 0;
  std::uint32_t key = 0;
  Permissions permissions;

  Descriptor seal(std::uint64_t identity) const noexcept;
  /// Nothing unless it was sealed with `identity` and has not changed.
  static std::optional<ExportedRange> unseal(const Descriptor& descriptor,
                                             std::uint64_t identity) noexcept;
};

}  // namespace headrace::rdma
