// mem:// to the GPU with each workload, beside back-to-back pinned copies in the same run.
// docs/performance.md gives the method.

#include <cuda_runtime_api.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cstring>

#include "gpu_check.hpp"
#include "measure.hpp"

namespace headrace::bench {
namespace {

constexpr std::size_t copy_bytes = std::size_t{8} << 20;
constexpr std::size_t payload_bytes = 8192;

struct Target {
  Workload workload;
  double ratio;
};
constexpr auto targets = std::to_array<Target>({{Workload::none, 0.90},
                                                {Workload::fft, 0.90},
                                                {Workload::gemm, 0.85},
                                                {Workload::gemm_fp16, 0.90}});

void require_cuda(cudaError_t result) {
  require(result == cudaSuccess, cudaGetErrorString(result));
}

/// The ceiling, in plain CUDA.
double copy_gbps(std::size_t copies) {
  constexpr std::size_t buffers = 6;
  void* host = nullptr;
  void* gpu = nullptr;
  cudaStream_t stream = nullptr;
  require_cuda(cudaMallocHost(&host, buffers * copy_bytes));
  require_cuda(cudaMalloc(&gpu, buffers * copy_bytes));
  require_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  std::memset(host, 0x5A, buffers * copy_bytes);
  const auto copy = [&](std::size_t count) {
    for (std::size_t number = 0; number < count; ++number) {
      const std::size_t offset = number % buffers * copy_bytes;
      require_cuda(cudaMemcpyAsync(static_cast<char*>(gpu) + offset,
                                   static_cast<char*>(host) + offset, copy_bytes,
                                   cudaMemcpyHostToDevice, stream));
    }
    require_cuda(cudaStreamSynchronize(stream));
  };
  copy(100);
  const auto start = Clock::now();
  copy(copies);
  const double seconds = seconds_since(start);
  require_cuda(cudaStreamDestroy(stream));
  require_cuda(cudaFree(gpu));
  require_cuda(cudaFreeHost(host));
  return 8e-9 * static_cast<double>(copies * copy_bytes) / seconds;
}

Receiver open_receiver(Workload workload, std::size_t packets, std::string_view options) {
  return {fmt::format("mem://?count={}&reorder=0.01&{}", packets, options),
          load_layout("bench"),
          {.device = "cuda:0", .workload = workload}};
}

void check_ledger(const Receiver& receiver, std::size_t packets) {
  const Ledger ledger = receiver.stats().ledger;
  const auto sent = receiver.report().figures;
  require(ledger.expected == packets && ledger.lost == sent.at("dropped") &&
              ledger.received == ledger.placed && ledger.reordered == sent.at("reordered"),
          "the ledger differs from what was generated");
}

struct Timed {
  double gbps = 0;
  double gpu_percent = 0;
};

Timed timed_run(Workload workload, std::size_t packets) {
  Receiver receiver = open_receiver(workload, packets, "payloads=once");
  const auto start = Clock::now();
  while (receiver.next()) {
  }
  const double seconds = seconds_since(start);
  const double gpu_percent = receiver.device().usage().value_or(DeviceUsage{}).compute_percent;
  check_ledger(receiver, packets);
  return {8e-9 * static_cast<double>(packets * payload_bytes) / seconds, gpu_percent};
}

CheckCounts checked_run(Workload workload, std::size_t packets, std::string_view options) {
  Receiver receiver = open_receiver(workload, packets, options);
  const std::vector<float> weights = compute::default_weights();
  const Region on_gpu =
      Region::allocate(std::span{weights}.size_bytes(), receiver.device(), MemoryKind::device);
  on_gpu.buffer().write(std::as_bytes(std::span{weights}));
  const Region counts =
      Region::allocate(sizeof(CheckCounts), receiver.device(), MemoryKind::device);

  unsigned number = 0;
  for (const Window& window : receiver) {
    // Stretches with the GPU ahead of the generator alternate with ones in which it is far behind.
    queue_check(window, workload, reinterpret_cast<const float*>(on_gpu.buffer().data()),
                number++ / 32 % 2 == 0 ? 0 : 5'000'000,
                reinterpret_cast<CheckCounts*>(counts.buffer().data()));
    require_cuda(cudaPeekAtLastError());
  }
  require_cuda(cudaDeviceSynchronize());
  CheckCounts found;
  counts.buffer().read(std::as_writable_bytes(std::span{&found, 1}));
  check_ledger(receiver, packets);
  require(found.filled_slots == receiver.stats().ledger.placed, "the masks differ from the ledger");
  return found;
}

int run(int argc, char** argv) {
  std::size_t windows = 8000;
  std::size_t checked_windows = 256;
  std::size_t repeats = 3;
  CLI::App app{"mem:// to cuda:0 with each workload, beside back-to-back 8 MiB pinned copies"};
  app.option_defaults()->always_capture_default();
  app.add_option("--windows", windows, "8 MiB windows in a timed run")
      ->check(CLI::Range(1, 1 << 24));
  app.add_option("--checked-windows", checked_windows, "and in an untimed one")
      ->check(CLI::Range(1, 1 << 24));
  app.add_option("--repeats", repeats)->check(CLI::Range(1, 100));
  CLI11_PARSE(app, argc, argv);
  print_machine(open_device("cuda:0"));
  constexpr std::size_t window_packets = copy_bytes / payload_bytes;

  require(checked_run(Workload::none, 16 * window_packets, "payloads=once").wrong_samples != 0,
          "the check passes payloads that were not made from their index");
  for (const Target& target : targets) {
    const CheckCounts found =
        checked_run(target.workload, checked_windows * window_packets, "drop=0.001&payloads=fresh");
    fmt::print("untimed, {}: {} packets checked on the GPU, {} wrong samples, {} wrong results\n",
               to_string(target.workload), found.filled_slots, found.wrong_samples,
               found.wrong_results);
    require(found.wrong_samples == 0 && found.wrong_results == 0, "the data is wrong");
  }

  Repeats ceiling;
  std::array<Repeats, targets.size()> gbps;
  std::array<Repeats, targets.size()> gpu_percent;
  for (std::size_t repeat = 0; repeat < repeats; ++repeat) {
    ceiling.add(copy_gbps(windows));
    for (std::size_t row = 0; row < targets.size(); ++row) {
      const Timed timed = timed_run(targets[row].workload, windows * window_packets);
      gbps[row].add(timed.gbps);
      gpu_percent[row].add(timed.gpu_percent);
    }
  }
  fmt::print(
      "\ntimed: 8 KiB packets, 1% reordered; payloads filled beforehand, each distinct, and "
      "headers written by another thread\n");
  constexpr auto line = "{:<14} {:<26} {:>6} {:>7} {:>6}  {}\n";
  fmt::print(line, "", "Gb/s: median (range)", "ratio", "target", "GPU %", "");
  fmt::print(line, "pinned copies", ceiling.spread(1), "", "", "", "");
  for (std::size_t row = 0; row < targets.size(); ++row) {
    const double ratio = gbps[row].median() / ceiling.median();
    fmt::print(line, to_string(targets[row].workload), gbps[row].spread(1),
               fmt::format("{:.3f}", ratio), fmt::format("{:.2f}", targets[row].ratio),
               gpu_percent[row].median(), ratio >= targets[row].ratio ? "met" : "MISSED");
  }
  return 0;
}

}  // namespace
}  // namespace headrace::bench

int main(int argc, char** argv) {
  return headrace::bench::run_main([&] { return headrace::bench::run(argc, argv); });
}
