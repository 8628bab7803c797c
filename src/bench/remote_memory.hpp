#pragma once

#include <cstddef>
#include <memory>

#include "bench/step.hpp"

namespace headrace::bench {

/// A companion's memory, for the first step's input (`--use-remote-input-buffers`) or the last
/// step's room (`--use-remote-output-buffers`). It outlives the regions that it gives.
class RemoteMemory {
 public:
  virtual ~RemoteMemory() = default;

  /// Memory of the companion's, imported for reading and writing and registered with the point's
  /// device. Called on the main thread: once for each side and thread of a point. Throws
  /// SetupError.
  virtual Region allocate(std::size_t size_bytes) = 0;
};

/// Called once for each point that has a remote side, and so has `options.companion`. Throws
/// SetupError.
std::unique_ptr<RemoteMemory> connect_remote_memory(const Point& point);

}  // namespace headrace::bench
