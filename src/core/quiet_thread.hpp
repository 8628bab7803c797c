#pragma once

#include <fmt/format.h>
#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "headrace/core/error.hpp"

namespace headrace::detail {

/// A thread that takes none of the program's signals. Throws SetupError.
template <typename Body>
std::thread start_quiet_thread(Body body) {
  struct Restore {
    sigset_t mask{};
    ~Restore() { ::pthread_sigmask(SIG_SETMASK, &mask, nullptr); }
  } restore;
  sigset_t all{};
  ::sigfillset(&all);
  // Blocking these would hide the thread's crash from handlers, and its time from profilers.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
    ::sigdelset(&all, fault);
  }
  ::pthread_sigmask(SIG_SETMASK, &all, &restore.mask);
  try {
    return std::thread{std::move(body)};
  } catch (const std::system_error& error) {
    throw SetupError(
        fmt::format("cannot start a thread: {}; check `ulimit -u`", error.code().message()));
  }
}

}  // namespace headrace::detail
