#include "headrace/core/engine.hpp"

#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "core/system.hpp"
#include "headrace/core/context.hpp"
#include "headrace/core/error.hpp"

namespace headrace {

// Every descriptor is watched one-shot or edge-triggered, so taking the pending events is all it
// needs to make the engine's own descriptor unreadable again.
struct Engine::State {
  detail::Descriptor epoll{::epoll_create1(EPOLL_CLOEXEC)};
  detail::Descriptor wake_event{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  detail::Descriptor timer{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  Clock::time_point timer_deadline = Clock::time_point::max();
  std::atomic<bool> woken{false};
  std::vector<Context*> contexts;  // Null where one was destroyed, since that may happen in a poll.
  bool polling = false;

  bool control(int operation, int descriptor, std::uint32_t events) const noexcept {
    epoll_event event{.events = events, .data = {.fd = descriptor}};
    return ::epoll_ctl(epoll.get(), operation, descriptor, &event) == 0;
  }

  void take_events(int timeout_ms) noexcept {
    std::array<epoll_event, 64> events;
    int count = 0;
    do {
      count = ::epoll_wait(epoll.get(), events.data(), events.size(), timeout_ms);
      timeout_ms = 0;
    } while (count == static_cast<int>(events.size()));
  }

  void set_timer(Clock::time_point deadline) noexcept {
    if (deadline == timer_deadline) return;
    timer_deadline = deadline;
    itimerspec setting{};
    if (deadline != Clock::time_point::max()) {
      const auto time = std::chrono::nanoseconds{deadline.time_since_epoch()}.count();
      setting.it_value = {.tv_sec = time / 1'000'000'000, .tv_nsec = time % 1'000'000'000};
    }
    ::timerfd_settime(timer.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }
};

Engine::Engine() : state_(std::make_unique<State>()) {
  if (!state_->epoll || !state_->wake_event || !state_->timer ||
      !state_->control(EPOLL_CTL_ADD, state_->wake_event.get(), EPOLLIN | EPOLLET) ||
      !state_->control(EPOLL_CTL_ADD, state_->timer.get(), EPOLLIN | EPOLLET)) {
    throw SetupError(
        fmt::format("cannot make an engine: {}; check the limit on open files with "
                    "`ulimit -n`",
                    detail::error_text()));
  }
}

Engine::~Engine() = default;

std::size_t Engine::poll() {
  if (state_->polling) return 0;
  struct Polling {
    bool& flag;
    ~Polling() { flag = false; }
  } const polling{state_->polling = true};

  std::size_t work = 0;
  // NOLINTNEXTLINE(modernize-loop-convert): a callback may add a context.
  for (std::size_t index = 0; index < state_->contexts.size(); ++index) {
    if (Context* context = state_->contexts[index]) work += context->advance();
  }
  return work;
}

void Engine::wait(Clock::time_point deadline) {
  if (state_->polling) throw Error("cannot wait on an engine from one of its callbacks");
  if (!arm_until(deadline)) return;
  state_->take_events(-1);
  // The caller polls next, and so sees whatever the waker wrote first.
  state_->woken.exchange(false);
}

bool Engine::arm() {
  state_->take_events(0);
  return arm_until(Clock::time_point::max());
}

bool Engine::arm_until(Clock::time_point deadline) {
  if (state_->woken.exchange(false)) return false;
  for (Context* context : state_->contexts) {
    if (context != nullptr) deadline = std::min(deadline, context->next_poll());
    if (deadline == Clock::time_point::min()) return false;
  }
  if (deadline != Clock::time_point::max() && deadline <= Clock::now()) return false;
  state_->set_timer(deadline);
  return true;
}

int Engine::descriptor() const noexcept { return state_->epoll.get(); }

void Engine::wake() noexcept {
  if (state_->woken.exchange(true)) return;
  const int saved_errno = errno;  // A signal handler must leave it alone.
  ::eventfd_write(state_->wake_event.get(), 1);
  errno = saved_errno;
}

void Engine::attach(Context& context) {
  const auto vacant = std::ranges::find(state_->contexts, nullptr);
  if (vacant == state_->contexts.end()) {
    state_->contexts.push_back(&context);
  } else {
    *vacant = &context;
  }
}

void Engine::detach(Context& context) noexcept {
  std::ranges::replace(state_->contexts, &context, nullptr);
}

bool Engine::watch(int descriptor, bool for_writing) noexcept {
  const std::uint32_t events = (for_writing ? EPOLLOUT : EPOLLIN) | EPOLLONESHOT;
  return state_->control(EPOLL_CTL_MOD, descriptor, events) ||
         state_->control(EPOLL_CTL_ADD, descriptor, events);
}

}  // namespace headrace
