#include "bench/crew.hpp"

#include <utility>

#include "core/quiet_thread.hpp"

namespace headrace::bench {

Crew::Crew(const detail::Cores& cores) {
  threads_.reserve(cores.size());
  try {
    for (std::size_t thread = 0; thread < cores.size(); ++thread) {
      threads_.push_back(detail::start_quiet_thread([this, thread] { serve(thread); }));
      detail::pin_thread(threads_.back().native_handle(), {&cores[thread], 1});
    }
  } catch (...) {
    dismiss();
    throw;
  }
}

void Crew::dismiss() noexcept {
  {
    const std::scoped_lock lock{mutex_};
    dismissed_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Crew::start(Work work) {
  const std::scoped_lock lock{mutex_};
  work_ = std::move(work);
  failure_ = nullptr;
  working_ = threads_.size();
  ++round_;
  changed_.notify_all();
}

bool Crew::wait_until(Clock::time_point deadline) {
  std::unique_lock lock{mutex_};
  return changed_.wait_until(lock, deadline, [this] { return working_ == 0; });
}

void Crew::wait() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [this] { return working_ == 0; });
}

bool Crew::failed() {
  const std::scoped_lock lock{mutex_};
  return failure_ != nullptr;
}

void Crew::finish() {
  wait();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Crew::serve(std::size_t thread) noexcept {
  std::unique_lock lock{mutex_};
  for (std::uint64_t done = 0;; ++done) {
    changed_.wait(lock, [&] { return dismissed_ || round_ != done; });
    if (round_ == done) return;
    lock.unlock();
    try {
      work_(thread);
      lock.lock();
    } catch (...) {
      lock.lock();
      if (!failure_) failure_ = std::current_exception();
    }
    if (--working_ == 0) changed_.notify_all();
  }
}

}  // namespace headrace::bench
