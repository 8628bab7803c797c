#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/cores.hpp"
#include "headrace/core/engine.hpp"

namespace headrace::bench {

/// Pinned threads that each do their share of one piece of work at a time.
class Crew {
 public:
  using Work = std::function<void(std::size_t thread)>;

  /// One thread for each entry of `cores`. Throws SetupError.
  explicit Crew(const detail::Cores& cores);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { dismiss(); }

  /// Requires that the last work is done.
  void start(Work work);
  /// Returns whether every thread is done.
  bool wait_until(Clock::time_point deadline);
  void wait();
  /// Whether the work has thrown on any thread.
  bool failed();
  /// Waits, and throws what the work threw first.
  void finish();

  void run(Work work) {
    start(std::move(work));
    finish();
  }

 private:
  void serve(std::size_t thread) noexcept;
  void dismiss() noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  Work work_;
  std::uint64_t round_ = 0;
  std::size_t working_ = 0;
  bool dismissed_ = false;
  std::exception_ptr failure_;
  std::vector<std::thread> threads_;
};

}  // namespace headrace::bench
