#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "core/device_backend.hpp"
#include "core/unix_socket.hpp"
#include "headrace/core/export.hpp"

// An importer connects to the exporter's abstract socket and sends the ticket. It gets one reply,
// with files attached. Both are on one machine, so numbers are in its byte order.
namespace headrace::detail {

/// What an `ExportDescriptor` holds.
struct Ticket {
  using Random = std::array<std::uint64_t, 2>;
  /// The last character is the version of everything in this file.
  static constexpr std::array<char, 8> our_format{'h', 'r', 'e', 'x', 'p', 'r', 't', '1'};

  std::array<char, 8> format = our_format;
  Random socket_name{};
  std::uint64_t serial = 0;  ///< From 1.
  Random secret{};
  /// Tells a damaged ticket from that of a process that has ended. It authenticates nothing.
  std::uint64_t checksum = 0;

  std::uint64_t expected_checksum() const noexcept;
};

enum class Exported : std::uint8_t { host_memory, device_memory, sync_event };
enum class Verdict : std::uint8_t { granted, forged, stale, other_user };

struct Reply {
  Verdict verdict = Verdict::forged;
  Exported what = Exported::host_memory;
  std::uint16_t writable = 0;
  std::uint32_t slot = 0;  ///< In `ExportBoard::serials`.
  std::uint64_t size_bytes = 0;
  MemoryHandle handle{};
};
static_assert(std::has_unique_object_representations_v<Ticket> &&
              std::has_unique_object_representations_v<Reply>);

/// The files attached to a grant, in order. Device memory has the first two, host memory three.
enum Attachment : std::uint8_t { board_file, lifeline_pipe, memory_file, bell_file, attachments };
static_assert(attachments == max_attached_files);

/// Memory that a process shares, read-only, with all who import from it.
struct ExportBoard {
  /// A robust futex held by the thread that serves imports: the kernel marks it when that ends.
  std::atomic<std::uint32_t> life;
  /// Of the open exports. A free slot holds 0.
  std::array<std::atomic<std::uint64_t>, Export::max_open> serials;
};

std::string socket_name(const Ticket::Random& name);

/// Whether `users` allows the process at the other end of a connection.
bool admits_peer(Users users, int connection) noexcept;

}  // namespace headrace::detail
