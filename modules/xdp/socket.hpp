#pragma once

#include <xdp/xsk.h>

#include <cstdint>
#include <memory>
#include <span>

#include "interface.hpp"

namespace headrace::xdp {

/// XDP_PKT_CONTD of Linux 6.6, in `xdp_desc::options`: the packet goes on in the next descriptor.
inline constexpr std::uint32_t continued = 1 << 0;

/// The least and the most that the kernel takes on every machine.
inline constexpr std::uint32_t min_frame_bytes = 2048;
inline constexpr std::uint32_t max_frame_bytes = 4096;
/// The kernel writes a frame's data after this many bytes.
inline constexpr std::uint32_t frame_headroom_bytes = XDP_PACKET_HEADROOM;

struct SocketConfig {
  std::uint32_t queue = 0;
  std::span<std::byte> memory;  ///< Whole pages, which must outlive the socket.
  std::uint32_t frame_bytes = max_frame_bytes;
  /// Each frame's headroom is the end of the frame before, so that a packet in consecutive frames
  /// is contiguous. Only a driver that is lent the frames writes there: not for `zero_copy`.
  bool overlapped = false;
  bool zero_copy = false;
  bool multi_buffer = false;
  /// A socket either receives into this many frames, or with none it sends.
  std::uint32_t rx_frames = 0;
  std::uint32_t ring_entries = 0;  ///< A power of two.

  std::uint32_t stride_bytes() const noexcept {
    return frame_bytes - (overlapped ? frame_headroom_bytes : 0);
  }
};

/// An AF_XDP socket with a UMEM of its own. libxdp points at its rings, so it cannot move.
class Socket {
 public:
  /// Null, with errno set, if the driver or the kernel cannot do what `config` asks. Throws
  /// SetupError for what no other configuration would mend.
  static std::unique_ptr<Socket> open(const Interface& interface, const SocketConfig& config);

  explicit Socket(const SocketConfig& config) noexcept : config_(config) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  const SocketConfig& config() const noexcept { return config_; }
  int descriptor() const noexcept { return ::xsk_socket__fd(socket_); }
  xdp_statistics statistics() const noexcept;
  /// Returns and clears the errno value that the kernel has left, as when the interface goes.
  int take_error() const noexcept;

  xsk_ring_prod fill{};
  xsk_ring_cons rx{};
  xsk_ring_prod tx{};
  xsk_ring_cons completions{};

 private:
  int register_memory() noexcept;
  int bind(const Interface& interface) noexcept;

  SocketConfig config_;
  xsk_umem* umem_ = nullptr;
  xsk_socket* socket_ = nullptr;
};

}  // namespace headrace::xdp
