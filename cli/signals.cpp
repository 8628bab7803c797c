#include "signals.hpp"

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "headrace/core/engine.hpp"

namespace headrace::cli {
namespace {

using SignalAction = struct sigaction;

/// timeout(1) signals its child and then the whole group. Signals this close are one request.
constexpr Clock::duration one_request = std::chrono::milliseconds{100};

std::atomic<const std::function<void()>*> current_stop = nullptr;
std::atomic<int> running_handlers = 0;
std::atomic<Clock::rep> first_signal_time = 0;

void on_signal(int number) {
  const int saved_errno = errno;
  ++running_handlers;
  const Clock::rep now = Clock::now().time_since_epoch().count();
  if (Clock::rep first = 0; first_signal_time.compare_exchange_strong(first, now)) {
    if (const auto* const stop = current_stop.load()) (*stop)();
  } else if (now - first > one_request.count()) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  --running_handlers;
  errno = saved_errno;
}

}  // namespace

void turn_write_signals_into_errors() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

StopOnSignal::StopOnSignal(std::function<void()> stop) : stop_(std::move(stop)) {
  current_stop = &stop_;
  // No SA_RESTART, so that a blocking call returns and its caller sees the request.
  SignalAction action{};
  action.sa_handler = on_signal;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
}

StopOnSignal::~StopOnSignal() {
  current_stop = nullptr;
  // A handler on another thread may still be using the job.
  while (running_handlers != 0) std::this_thread::yield();
}

}  // namespace headrace::cli
