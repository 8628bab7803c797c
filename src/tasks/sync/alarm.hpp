#pragma once

#include <sys/epoll.h>

#include "core/system.hpp"
#include "tasks/sync/event_state.hpp"

namespace headrace::sync {

/// One descriptor to sleep on until any of some events changes. Before each sleep: `reset()`,
/// `arm()` for each event, and then look at the events once more.
class Alarm {
 public:
  /// If the system refuses it a descriptor, it works by the clock alone.
  Alarm() = default;
  /// Throws SetupError in that case.
  static Alarm or_throw();

  void reset() noexcept;
  void arm(const EventState& event) noexcept;

  int descriptor() const noexcept { return epoll_.get(); }
  /// When to look again though the descriptor stays quiet. Later, the longer nothing happens.
  Clock::time_point next_look() noexcept;
  void note_progress() noexcept { nap_ = shortest_nap; }

  /// May return early.
  void sleep_until(Clock::time_point deadline) noexcept;

 private:
  static constexpr std::chrono::microseconds shortest_nap{20};
  static constexpr std::chrono::microseconds longest_nap{2000};

  bool listen(const detail::Descriptor& file) const noexcept;

  detail::Descriptor epoll_{::epoll_create1(EPOLL_CLOEXEC)};
  bool by_clock_ = false;
  Clock::duration nap_ = shortest_nap;
};

}  // namespace headrace::sync
