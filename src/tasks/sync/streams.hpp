#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "headrace/tasks/sync.hpp"
#include "tasks/sync/counter.hpp"

namespace headrace::sync {

struct StreamOperation {
  Task::Kind kind = Task::Kind::get;
  std::uint64_t operand = 0;  ///< Of a set or an add.
  Condition condition;
  std::uint64_t timeout_ns = 0;
  std::byte* result = nullptr;  ///< Of a get.
};

/// One side of a counter, worked from a GPU's streams. Safe on any thread. Destroying it cancels
/// its waits, and waits for nothing.
class Streams {
 public:
  virtual ~Streams() = default;

  virtual Status enqueue(NativeStream stream, const StreamOperation& operation) noexcept = 0;
  /// Ends the waits queued so far or, `for_good`, later ones too.
  virtual void cancel(bool for_good) noexcept = 0;
  /// `ok`, or `again` or `cancelled` if a wait has given up since the last call.
  virtual Status take_failure() noexcept = 0;
};

/// Implemented by the `DeviceBackend` of a GPU.
class Provider {
 public:
  virtual ~Provider() = default;
  /// Keeps `counter` for as long as queued work may use it. Throws SetupError.
  virtual std::unique_ptr<Streams> open_streams(std::shared_ptr<Counter> counter,
                                                std::size_t side) = 0;
};

}  // namespace headrace::sync
