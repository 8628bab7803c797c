#pragma once

#include <cstddef>
#include <cstdint>

#include "core/system.hpp"
#include "headrace/core/engine.hpp"
#include "net/shm/wire.hpp"

namespace headrace::net::shm {

/// One end's dealings with the other: it publishes its counter, wakes the other end if that sleeps,
/// and notices its death. While both have work, it makes no system call.
class Link {
 public:
  Link() = default;
  Link(detail::Descriptor socket, Post& ours, Post& theirs) noexcept
      : socket_(std::move(socket)), ours_(&ours), theirs_(&theirs) {}

  explicit operator bool() const noexcept { return static_cast<bool>(socket_); }
  int descriptor() const noexcept { return socket_.get(); }

  /// `bytes` is what the frames newly counted hold.
  void publish(std::uint64_t count, std::size_t bytes) noexcept;
  void publish(Presence presence) noexcept;

  /// For an end that has run out of work: whether the other's socket has closed. It asks the kernel
  /// only after a sleep, and every few milliseconds.
  bool hung_up() noexcept;

  /// Whether to sleep until the socket is readable, given the other end's count and presence as
  /// last seen. If not, there is work, or there soon will be.
  bool prepare_to_sleep(std::uint64_t count, Presence presence) noexcept;

 private:
  void wake_peer() noexcept;

  detail::Descriptor socket_;
  Post* ours_ = nullptr;
  Post* theirs_ = nullptr;
  std::size_t bytes_since_idle_ = 0;
  Clock::time_point spin_end_;
  Clock::time_point next_check_;
  bool hung_up_ = false;
};

}  // namespace headrace::net::shm
