#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "tasks/sync/streams.hpp"

namespace headrace::cuda {

/// Pinned memory by which one handle of a sync event and its kernels talk. No other process sees
/// it.
struct SyncControl {
  /// Written by the CPU: waits with a lower number are to give up.
  std::uint64_t cancelled_below;
  // Counted by the GPU.
  alignas(128) std::uint64_t waits_timed_out;
  std::uint64_t waits_cancelled;
  std::uint64_t waits_ended;
  std::uint64_t others_ended;
};

struct SyncArguments {
  sync::Counter* counter = nullptr;
  std::size_t side = 0;
  SyncControl* control = nullptr;
  std::uint64_t wait_number = 0;
  sync::StreamOperation operation;
};

/// Loads it now, since loading at the first launch may wait for kernels that are running. For the
/// same reason one kernel does every operation.
cudaError_t load_sync_kernel() noexcept;

cudaError_t launch_sync(SyncArguments arguments, cudaStream_t stream) noexcept;

}  // namespace headrace::cuda
