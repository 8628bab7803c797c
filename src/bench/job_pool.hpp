#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "bench/pipeline.hpp"

namespace headrace::bench {

/// The sides of one thread's pool that lie in a companion's memory.
struct RemoteSides {
  std::optional<Region> input;
  std::optional<Region> output;
};

/// One thread's jobs and their memory: an input for each, and its room at every step.
class JobPool {
 public:
  /// Throws SetupError.
  JobPool(const Pipeline& pipeline, std::span<const Bytes> inputs, const RemoteSides& remote);

  /// The jobs as step number `link` sees them.
  std::span<Job> at(std::size_t link) noexcept { return jobs_[link]; }

  /// Overwrites every room, so that a step that writes nothing leaves nothing that looks right.
  void poison();

  /// Has each step check what its latest pass left in job number `job`.
  void check(std::size_t job, Findings& findings) const;

 private:
  Buffer allocate(std::size_t buffer_bytes, MemoryKind kind, const std::optional<Region>& remote);

  const Pipeline& pipeline_;
  std::vector<Region> regions_;
  std::vector<std::vector<Job>> jobs_;
};

/// What every byte of a room is when the clock starts.
inline constexpr std::byte poison_byte{0xA5};

}  // namespace headrace::bench
