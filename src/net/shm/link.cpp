#include "net/shm/link.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace headrace::net::shm {
namespace {

using namespace std::chrono_literals;

constexpr auto check_period = 10ms;
// About what a sleep and a wake-up cost the two ends.
constexpr std::chrono::nanoseconds longest_spin = 50us;

}  // namespace

// An end stores and then reads the other's `sleeping`; a sleeper stores that and then reads the
// rest. All are sequentially consistent, so one of the two sees the other.

void Link::publish(std::uint64_t count, std::size_t bytes) noexcept {
  ours_->count = count;
  bytes_since_idle_ += bytes;
  wake_peer();
}

void Link::publish(Presence presence) noexcept {
  ours_->presence = presence;
  wake_peer();
}

void Link::wake_peer() noexcept {
  if (theirs_->sleeping == 0 || theirs_->sleeping.exchange(0) == 0) return;
  const char bell = 0;
  ::send(descriptor(), &bell, sizeof bell, MSG_NOSIGNAL);
}

bool Link::hung_up() noexcept {
  const Clock::time_point now = Clock::now();
  if (hung_up_ || now < next_check_) return hung_up_;
  next_check_ = now + check_period;
  // One at a time: any that is left ends the next sleep.
  char bell = 0;
  const ssize_t bytes = ::recv(descriptor(), &bell, sizeof bell, 0);
  return hung_up_ = bytes == 0 || (bytes < 0 && errno != EAGAIN && errno != EINTR);
}

bool Link::prepare_to_sleep(std::uint64_t count, Presence presence) noexcept {
  const Clock::time_point now = Clock::now();
  if (bytes_since_idle_ != 0) {
    // A nanosecond for each byte, so that a slow stream costs little.
    const std::chrono::nanoseconds earned{std::exchange(bytes_since_idle_, 0)};
    spin_end_ = now + std::min(earned, longest_spin);
  }
  if (now < spin_end_) return false;
  ours_->sleeping = 1;
  next_check_ = now;
  return theirs_->count == count && theirs_->presence == presence;
}

}  // namespace headrace::net::shm
