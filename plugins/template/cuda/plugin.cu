// A plug-in for `headrace bench`. Put your own work in place of do_job().
#include <cuda_runtime.h>
#include <headrace/plugin.h>

#include <cstdio>

namespace {

enum : uint32_t { option_rounds };

// The whole block does a job, and each thread returns its share.
__device__ uint32_t do_job(const uint8_t* data, uint64_t bytes) {
  uint32_t total = 0;
  for (uint64_t index = threadIdx.x; index < bytes; index += blockDim.x) total += data[index];
  return total;
}

// Stays on the GPU until it is told to stop.
__global__ void sum(const headrace_launch launch) {
  const bool leads = threadIdx.x == 0;
  const uint64_t rounds = headrace_value_of(&launch, option_rounds)->number;
  const uint64_t bytes = launch.job_bytes;
  const uint64_t places = launch.buffer_bytes / bytes;
  const auto* const buffer = static_cast<const uint8_t*>(launch.buffer);
  uint64_t jobs = 0;
  // One thread reads the flag for all. That crosses the bus, so give a job enough to do.
  while (!__syncthreads_or(leads && headrace_should_stop(&launch))) {
    for (uint64_t round = 0; round < rounds; ++round) {
      // Check the result, or the compiler may leave out the work. The buffer holds zeros.
      const uint64_t place = (jobs * gridDim.x + blockIdx.x) * rounds + round;
      if (do_job(buffer + place % places * bytes, bytes) != 0) __trap();
    }
    ++jobs;
    if (leads) {
      headrace_set_totals(headrace_stats_of(&launch, blockIdx.x), jobs, jobs * rounds * bytes);
    }
  }
}

#define RETURN_ON_ERROR(call)                                     \
  do {                                                            \
    const cudaError_t result = (call);                            \
    if (result != cudaSuccess) return cudaGetErrorString(result); \
  } while (false)

// Allocate and load here: once a kernel is resident, either can wait for it for ever.
headrace_error init(const headrace_launch* launch, void** state) {
  if (launch->job_bytes > launch->buffer_bytes) return "a job does not fit plugin.buffer_bytes";
  RETURN_ON_ERROR(cudaSetDevice(launch->device_index));
  cudaFuncAttributes loaded;
  RETURN_ON_ERROR(cudaFuncGetAttributes(&loaded, sum));
  cudaStream_t stream = nullptr;
  RETURN_ON_ERROR(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  *state = stream;
  return nullptr;
}

headrace_error query_device(void* /*state*/, headrace_device_info* info) {
  std::snprintf(info->runtime, sizeof info->runtime, "CUDA %d.%d", CUDART_VERSION / 1000,
                CUDART_VERSION % 1000 / 10);
  return nullptr;
}

headrace_error start_sum(void* state, const headrace_launch* launch) {
  RETURN_ON_ERROR(cudaSetDevice(launch->device_index));
  sum<<<launch->block_count, launch->threads_per_block, 0, static_cast<cudaStream_t>(state)>>>(
      *launch);
  RETURN_ON_ERROR(cudaGetLastError());
  return nullptr;
}

headrace_error synchronize(void* state) {
  RETURN_ON_ERROR(cudaStreamSynchronize(static_cast<cudaStream_t>(state)));
  return nullptr;
}

void teardown(void* state) { cudaStreamDestroy(static_cast<cudaStream_t>(state)); }

const headrace_workload workloads[] = {
    {HEADRACE_HEADER(headrace_workload), .name = "sum", .help = "Adds up bytes", .flags = 0,
     .start = start_sum},
};

const headrace_option options[] = {
    {HEADRACE_HEADER(headrace_option), .name = "rounds", .help = "Sums in a job",
     .kind = HEADRACE_OPTION_NUMBER, .default_number = 1, .least = 1, .most = 1000},
};

const headrace_plugin table = {
    HEADRACE_HEADER(headrace_plugin),
    .device = HEADRACE_DEVICE_CUDA,
    .workloads = workloads,
    .workload_count = sizeof workloads / sizeof workloads[0],
    .workload_stride = sizeof workloads[0],
    .options = options,
    .option_count = sizeof options / sizeof options[0],
    .option_stride = sizeof options[0],
    .help = "The workloads of @NAME@",
    .release = "0.1",
    .init = init,
    .query_device = query_device,
    .synchronize = synchronize,
    .teardown = teardown,
};

}  // namespace

const headrace_plugin* headrace_plugin_entry(uint32_t /*host_version*/) { return &table; }
