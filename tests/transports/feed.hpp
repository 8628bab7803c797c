#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <string>

#include "headrace/stream/sender.hpp"
#include "transports/bed.hpp"

namespace headrace::test {

/// A sender that runs beside a test, on a thread or as a process, as its bed asks. Destroying it
/// ends it abruptly.
class Feed {
 public:
  struct Plan {
    std::string destination;
    std::string layout_path;
    SenderOptions options;
    /// Stay close to what `acknowledge()` was last told, so that no buffer overflows.
    bool follows_receiver = false;
  };

  Feed(const Bed& bed, const BedTraits& traits, Plan plan);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  void acknowledge(std::uint64_t packets) noexcept { acknowledged_ = packets; }
  /// Whether it has sent everything. Throws what it failed with.
  bool finished();

 private:
  void send_here(const BedTraits& traits);
  void send_from_process();

  Plan plan_;
  std::atomic<std::uint64_t> acknowledged_{0};
  std::atomic<bool> finished_{false};
  std::atomic<bool> abandoned_{false};
  std::future<void> thread_;
};

}  // namespace headrace::test
