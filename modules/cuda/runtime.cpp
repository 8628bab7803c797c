#include "runtime.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "core/text.hpp"
#include "headrace/core/error.hpp"

namespace headrace::cuda {
namespace {

// The runtime names GPU 0 for a thread that never chose one. Going "back" to it would make a
// context there, which takes hundreds of megabytes of a GPU that nobody asked for.
bool thread_has_context() noexcept {
  static const auto get_current =
      reinterpret_cast<int (*)(void**)>(driver_function("cuCtxGetCurrent"));
  void* context = nullptr;
  return get_current == nullptr || get_current(&context) != 0 || context != nullptr;
}

}  // namespace

void* driver_function(const char* name) noexcept {
  void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return driver != nullptr ? ::dlsym(driver, name) : nullptr;
}

void require(cudaError_t result, std::string_view action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would be blamed for it.
  throw SetupError(fmt::format("cannot {}: {}; `nvidia-smi` shows the GPU's state", action,
                               cudaGetErrorString(result)));
}

CurrentGpu::CurrentGpu(int ordinal) noexcept {
  int current = 0;
  if (cudaGetDevice(&current) != cudaSuccess || current == ordinal) return;
  if (thread_has_context()) restore_ = current;
  cudaSetDevice(ordinal);
}

CurrentGpu::~CurrentGpu() {
  if (restore_ >= 0) cudaSetDevice(restore_);
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a CUDA stream");
  return {stream, cudaStreamDestroy};
}

Event make_event() {
  cudaEvent_t event = nullptr;
  require(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make a CUDA event");
  return {event, cudaEventDestroy};
}

std::shared_ptr<std::byte> allocate_on_gpu(std::size_t size_bytes) {
  const std::string action =
      fmt::format("allocate {} of GPU memory", detail::format_size(size_bytes));
  void* address = nullptr;
  require(cudaMalloc(&address, size_bytes), action);
  std::shared_ptr<std::byte> memory{static_cast<std::byte*>(address), cudaFree};
  require(cudaMemsetAsync(address, 0, size_bytes, cudaStreamPerThread), action);
  require(cudaStreamSynchronize(cudaStreamPerThread), action);
  return memory;
}

std::shared_ptr<std::byte> allocate_mapped(std::size_t size_bytes) {
  void* address = nullptr;
  require(cudaHostAlloc(&address, size_bytes, cudaHostAllocMapped),
          fmt::format("allocate {} of pinned memory", detail::format_size(size_bytes)));
  return {static_cast<std::byte*>(address), cudaFreeHost};
}

cudaError_t copy_and_wait(void* to, const void* from, std::size_t size_bytes) noexcept {
  const cudaError_t result =
      cudaMemcpyAsync(to, from, size_bytes, cudaMemcpyDefault, cudaStreamPerThread);
  return result != cudaSuccess ? result : cudaStreamSynchronize(cudaStreamPerThread);
}

}  // namespace headrace::cuda
