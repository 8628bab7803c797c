#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "net/uri.hpp"

// A sender connects to the receiver's socket, and gets a welcome with two sealed files: the board,
// and the frames. After that the socket only wakes a sleeper, and tells of the other end's death.
// Packet number N is in frame N mod `Welcome::frames`.
namespace headrace::net::shm {

struct Welcome {
  /// The last character is the version of everything in this file.
  static constexpr std::array<char, 8> our_format{'h', 'r', 's', 'h', 'r', 'n', 'g', '1'};

  std::array<char, 8> format = our_format;
  std::uint32_t frames = 0;
  std::uint32_t frame_bytes = 0;
  std::uint64_t first_packet = 0;
};

enum Attachment : std::uint8_t { board_file, frames_file, attachments };

enum class Presence : std::uint32_t { absent, present, ended };

/// What one end says to the other, which trusts none of it. Each part has its own pair of cache
/// lines, so that the counter's changes leave the others in the reader's cache.
struct Post {
  /// Packets that the sender has written, or that the receiver has freed the frames of.
  alignas(128) std::atomic<std::uint64_t> count;
  /// The other end clears this, and sends a byte.
  alignas(128) std::atomic<std::uint32_t> sleeping;
  std::atomic<Presence> presence;
};

/// The size of each frame's packet follows it.
struct Board {
  using Length = std::atomic<std::uint32_t>;

  static constexpr std::size_t size_bytes(std::size_t frames) noexcept {
    return sizeof(Board) + frames * sizeof(Length);
  }
  Length* lengths() noexcept { return reinterpret_cast<Length*>(this + 1); }

  Post sender;
  Post receiver;
  /// Packets that the receiver has handed out.
  alignas(128) std::atomic<std::uint64_t> taken;
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

/// Where a ring is found.
struct Name {
  /// Throws SetupError.
  explicit Name(const Uri& uri);

  std::string text;    ///< "shm://NAME"
  std::string socket;  ///< In the abstract namespace.
};

}  // namespace headrace::net::shm
