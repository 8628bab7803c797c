#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string_view>

// Owners and checks for the CUDA runtime. What makes something throws SetupError, and makes it on
// the thread's current GPU.
namespace headrace::cuda {

/// A function of the driver that the runtime has loaded, or null.
void* driver_function(const char* name) noexcept;

/// Throws SetupError, which says that it could not do `action`.
void require(cudaError_t result, std::string_view action);

/// Makes a GPU the thread's current one, and then puts back what the caller had.
class CurrentGpu {
 public:
  explicit CurrentGpu(int ordinal) noexcept;
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  int restore_ = -1;
};

using Stream = std::shared_ptr<CUstream_st>;
using Event = std::shared_ptr<CUevent_st>;

/// One that does not wait for the default stream.
Stream make_stream();
Event make_event();

/// Zeroed.
std::shared_ptr<std::byte> allocate_on_gpu(std::size_t size_bytes);
/// Host memory that kernels read and write at the same address.
std::shared_ptr<std::byte> allocate_mapped(std::size_t size_bytes);

/// Copies between any two kinds of memory, and waits for that alone.
cudaError_t copy_and_wait(void* to, const void* from, std::size_t size_bytes) noexcept;

}  // namespace headrace::cuda
