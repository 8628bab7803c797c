// The reference plug-in for CUDA: resident kernels that poll and fill the rings themselves. A block
// serves every queue whose number is its own modulo the count of blocks, and waits for no other.
#include <cuda_runtime.h>
#include <headrace/plugin.h>

#include <cstdio>
#include <iterator>
#include <new>

namespace {

enum : uint32_t { option_job_ns, option_burst };

__device__ bool leads() { return threadIdx.x == 0; }

// One thread asks, so that the whole block gets the same answer.
__device__ bool block_should_stop(const headrace_launch& launch) {
  return __syncthreads_or(leads() && headrace_should_stop(&launch)) != 0;
}

__device__ uint64_t now_ns() {
  uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__global__ void __launch_bounds__(1024) nop(const headrace_launch launch) {
  headrace_stats* const stats = headrace_stats_of(&launch, blockIdx.x);
  const uint64_t job_ns = headrace_value_of(&launch, option_job_ns)->number;
  const uint64_t began = now_ns();
  uint64_t jobs = 0;
  while (!block_should_stop(launch)) {
    // Each job ends on a schedule, so that reading the flag adds nothing to its time.
    if (leads() && now_ns() - began >= (jobs + 1) * job_ns) headrace_set_totals(stats, ++jobs, 0);
  }
}

// A team of threads takes a packet: a warp, or the largest part of one that divides the block.
struct Team {
  uint32_t lanes = min(blockDim.x & (0 - blockDim.x), 32U);
  uint32_t lane = threadIdx.x % lanes;
  uint32_t count = blockDim.x / lanes;
  uint32_t index = threadIdx.x / lanes;
};

// What the leading thread finds in a ring, and what the block has done so far.
struct Shared {
  headrace_ring ring;
  uint64_t first;
  uint32_t count;
  unsigned long long bytes;
  unsigned long long checksum;
};

// Clears what lies past the end of the packet in word number `index`.
__device__ uint64_t within(uint64_t word, uint32_t index, uint32_t bytes) {
  const uint32_t left = bytes - 8 * index;
  return left >= 8 ? word : word & ((uint64_t{1} << (8 * left)) - 1);
}

__device__ uint32_t receive_burst(const headrace_ring* ring, uint32_t burst, Shared& shared,
                                  uint64_t& checksum) {
  if (leads()) {
    shared.ring = *ring;
    shared.first = headrace_load_acquire(shared.ring.consumed);
    shared.count = min(headrace_ring_readable(&shared.ring, shared.first), burst);
  }
  __syncthreads();
  const Team team;
  const uint32_t count = shared.count;
  for (uint32_t offset = team.index; offset < count; offset += team.count) {
    const headrace_packet* const packet = headrace_ring_packet(&shared.ring, shared.first + offset);
    const auto* const words = static_cast<const uint64_t*>(packet->data);
    const uint32_t bytes = packet->bytes;
#pragma unroll 4  // Several reads cross the bus at once.
    for (uint32_t index = team.lane; index < bytes / 8; index += team.lanes) {
      checksum += words[index];
    }
    if (team.lane == 0) {
      if (bytes % 8 != 0) checksum += within(words[bytes / 8], bytes / 8, bytes);
      atomicAdd(&shared.bytes, bytes);
    }
  }
  __syncthreads();
  if (leads() && count != 0) headrace_ring_release(&shared.ring, shared.first + count);
  return count;
}

// Word N of a packet is its position plus N. The last may reach into the slot's spare room.
__device__ uint32_t send_burst(const headrace_ring* ring, uint32_t burst, uint32_t bytes,
                               Shared& shared, uint64_t& checksum) {
  if (leads()) {
    shared.ring = *ring;
    shared.first = headrace_load_acquire(shared.ring.produced);
    shared.count = min(headrace_ring_writable(&shared.ring, shared.first), burst);
  }
  __syncthreads();
  const Team team;
  const uint32_t count = shared.count;
  for (uint32_t offset = team.index; offset < count; offset += team.count) {
    const uint64_t position = shared.first + offset;
    headrace_packet* const packet = headrace_ring_packet(&shared.ring, position);
    auto* const words = static_cast<uint64_t*>(packet->data);
    for (uint32_t index = team.lane; index < (bytes + 7) / 8; index += team.lanes) {
      words[index] = position + index;
      checksum += within(position + index, index, bytes);
    }
    if (team.lane == 0) {
      packet->bytes = bytes;
      atomicAdd(&shared.bytes, bytes);
    }
  }
  __syncthreads();
  if (leads() && count != 0) headrace_ring_publish(&shared.ring, shared.first + count);
  return count;
}

template <bool receives, bool sends>
__global__ void __launch_bounds__(1024) serve_queues(const headrace_launch launch) {
  if (blockIdx.x >= launch.queue_count) return;
  __shared__ Shared shared;
  if (leads()) shared = {};
  headrace_stats* const stats = headrace_stats_of(&launch, blockIdx.x);
  const auto burst = static_cast<uint32_t>(headrace_value_of(&launch, option_burst)->number);
  const auto bytes = static_cast<uint32_t>(launch.job_bytes);
  uint64_t jobs = 0;
  uint64_t checksum = 0;  // Of this thread's words.
  while (!block_should_stop(launch)) {
    for (uint32_t queue = blockIdx.x; queue < launch.queue_count; queue += gridDim.x) {
      if constexpr (receives) {
        jobs += receive_burst(headrace_rx_ring(&launch, queue), burst, shared, checksum);
      }
      if constexpr (sends) {
        jobs += send_burst(headrace_tx_ring(&launch, queue), burst, bytes, shared, checksum);
      }
    }
    if (leads()) headrace_set_totals(stats, jobs, shared.bytes);
  }
  atomicAdd(&shared.checksum, checksum);
  __syncthreads();
  if (leads()) stats->checksum = shared.checksum;
}

using Kernel = void (*)(headrace_launch);

// In the order of `workloads`.
const Kernel kernels[] = {nop, serve_queues<true, false>, serve_queues<false, true>,
                          serve_queues<true, true>};

struct Instance {
  const headrace_launch* launch = nullptr;
  cudaFuncAttributes kernel = {};
  cudaStream_t stream = nullptr;
  cudaEvent_t ended = nullptr;
};

#define RETURN_ON_ERROR(call)                                     \
  do {                                                            \
    const cudaError_t result = (call);                            \
    if (result != cudaSuccess) return cudaGetErrorString(result); \
  } while (false)

void teardown(void* state) {
  const auto* const instance = static_cast<Instance*>(state);
  if (instance->ended != nullptr) cudaEventDestroy(instance->ended);
  if (instance->stream != nullptr) cudaStreamDestroy(instance->stream);
  delete instance;
}

headrace_error prepare(Instance& instance) {
  RETURN_ON_ERROR(cudaSetDevice(static_cast<int>(instance.launch->device_index)));
  // CUDA loads a kernel on first use, and that can wait for every running kernel to end.
  RETURN_ON_ERROR(cudaFuncGetAttributes(&instance.kernel, kernels[instance.launch->workload]));
  // The default stream would wait for the kernels of other instances.
  RETURN_ON_ERROR(cudaStreamCreateWithFlags(&instance.stream, cudaStreamNonBlocking));
  RETURN_ON_ERROR(
      cudaEventCreateWithFlags(&instance.ended, cudaEventBlockingSync | cudaEventDisableTiming));
  return nullptr;
}

headrace_error init(const headrace_launch* launch, void** state) {
  auto* const instance = new (std::nothrow) Instance{launch};
  if (instance == nullptr) return "out of memory";
  const headrace_error error = prepare(*instance);
  if (error != nullptr) teardown(instance);
  *state = error == nullptr ? instance : nullptr;
  return error;
}

headrace_error query_device(void* state, headrace_device_info* info) {
  const Instance& instance = *static_cast<Instance*>(state);
  const headrace_launch& launch = *instance.launch;
  cudaDeviceProp gpu{};
  RETURN_ON_ERROR(cudaSetDevice(static_cast<int>(launch.device_index)));
  RETURN_ON_ERROR(cudaGetDeviceProperties(&gpu, static_cast<int>(launch.device_index)));
  std::snprintf(info->name, sizeof info->name, "%.127s", gpu.name);
  std::snprintf(info->runtime, sizeof info->runtime, "CUDA %d.%d", CUDART_VERSION / 1000,
                CUDART_VERSION % 1000 / 10);
  // A block that did not fit beside the others would start only once they had stopped.
  int blocks_each = 0;
  RETURN_ON_ERROR(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &blocks_each, kernels[launch.workload], static_cast<int>(launch.threads_per_block), 0));
  info->max_block_count = static_cast<uint32_t>(blocks_each * gpu.multiProcessorCount);
  info->max_threads_per_block = static_cast<uint32_t>(instance.kernel.maxThreadsPerBlock);
  return nullptr;
}

headrace_error start(void* state, const headrace_launch* launch) {
  const Instance& instance = *static_cast<Instance*>(state);
  RETURN_ON_ERROR(cudaSetDevice(static_cast<int>(launch->device_index)));
  const Kernel kernel = kernels[launch->workload];
  kernel<<<launch->block_count, launch->threads_per_block, 0, instance.stream>>>(*launch);
  RETURN_ON_ERROR(cudaGetLastError());
  RETURN_ON_ERROR(cudaEventRecord(instance.ended, instance.stream));
  return nullptr;
}

// Sleeps, where cudaStreamSynchronize() would spin on a core for the whole run.
headrace_error synchronize(void* state) {
  RETURN_ON_ERROR(cudaEventSynchronize(static_cast<Instance*>(state)->ended));
  return nullptr;
}

const headrace_workload workloads[] = {
    {HEADRACE_HEADER(headrace_workload), .name = "nop", .help = "Counts jobs that do nothing",
     .flags = 0, .start = start},
    {HEADRACE_HEADER(headrace_workload), .name = "eth_recv", .help = "Reads every packet",
     .flags = HEADRACE_WORKLOAD_RECEIVES | HEADRACE_WORKLOAD_CHECKSUM, .start = start},
    {HEADRACE_HEADER(headrace_workload), .name = "eth_send", .help = "Writes and sends packets",
     .flags = HEADRACE_WORKLOAD_SENDS | HEADRACE_WORKLOAD_CHECKSUM, .start = start},
    {HEADRACE_HEADER(headrace_workload), .name = "eth_bidir", .help = "Does both at once",
     .flags = HEADRACE_WORKLOAD_RECEIVES | HEADRACE_WORKLOAD_SENDS | HEADRACE_WORKLOAD_CHECKSUM,
     .start = start},
};

const headrace_option options[] = {
    {HEADRACE_HEADER(headrace_option), .name = "job_ns", .help = "The time that a job of nop takes",
     .kind = HEADRACE_OPTION_NUMBER, .default_number = 0, .least = 0, .most = 1000000000},
    {HEADRACE_HEADER(headrace_option), .name = "burst",
     .help = "The most packets taken from a ring, or put in it, at once",
     .kind = HEADRACE_OPTION_NUMBER, .default_number = 256, .least = 1, .most = 65536},
};

const headrace_plugin table = {
    HEADRACE_HEADER(headrace_plugin),
    .device = HEADRACE_DEVICE_CUDA,
    .workloads = workloads,
    .workload_count = std::size(workloads),
    .workload_stride = sizeof workloads[0],
    .options = options,
    .option_count = std::size(options),
    .option_stride = sizeof options[0],
    .help = "The reference workloads, as resident CUDA kernels",
    .release = "1.0",
    .init = init,
    .query_device = query_device,
    .synchronize = synchronize,
    .teardown = teardown,
};

}  // namespace

const headrace_plugin* headrace_plugin_entry(uint32_t /*host_version*/) { return &table; }
