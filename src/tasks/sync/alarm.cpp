#include "tasks/sync/alarm.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>

namespace headrace::sync {

Alarm Alarm::or_throw() {
  Alarm alarm;
  if (!alarm.epoll_) {
    throw SetupError(
        fmt::format("cannot wait for sync events: {}; check `ulimit -n`", detail::error_text()));
  }
  return alarm;
}

void Alarm::reset() noexcept {
  by_clock_ = false;
  std::array<epoll_event, 64> rings;
  while (::epoll_wait(epoll_.get(), rings.data(), rings.size(), 0) == std::ssize(rings)) {
  }
}

// A file stays in the set, which at worst ends a later sleep early.
bool Alarm::listen(const detail::Descriptor& file) const noexcept {
  epoll_event edges{.events = EPOLLIN | EPOLLET};
  return !file || ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, file.get(), &edges) == 0 ||
         errno == EEXIST;
}

void Alarm::arm(const EventState& event) noexcept {
  if (!listen(event.parts().bell) || !listen(event.parts().lifeline) || !event.ask_for_ring()) {
    by_clock_ = true;
  }
}

Clock::time_point Alarm::next_look() noexcept {
  if (!by_clock_) return Clock::time_point::max();
  nap_ = std::min<Clock::duration>(nap_ + nap_ / 4, longest_nap);
  return Clock::now() + nap_;
}

void Alarm::sleep_until(Clock::time_point deadline) noexcept {
  const Clock::time_point now = Clock::now();
  const auto left =
      std::chrono::nanoseconds{std::max(std::min(deadline, next_look()), now) - now}.count();
  const timespec timeout{.tv_sec = left / 1'000'000'000, .tv_nsec = left % 1'000'000'000};
  pollfd watched{.fd = epoll_.get(), .events = POLLIN};
  ::ppoll(&watched, 1, &timeout, nullptr);
}

}  // namespace headrace::sync
