// A program of its own, since it replaces the allocator to count every call, on every thread and
// from every library.

#include <atomic>
#include <cerrno>
#include <thread>

#include "headrace/headrace.hpp"
#include "jobs/receive.hpp"
#include "support/support.hpp"

namespace {
std::atomic<std::size_t> allocations{0};
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): glibc's names.
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
void* calloc(std::size_t count, std::size_t bytes) noexcept {
  return ++allocations, __libc_calloc(count, bytes);
}
void* realloc(void* memory, std::size_t bytes) noexcept {
  return ++allocations, __libc_realloc(memory, bytes);
}
void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  return ++allocations, __libc_memalign(alignment, bytes);
}
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return memalign(alignment, bytes);
}
int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  return (*memory = memalign(alignment, bytes)) == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

const SenderOptions faulty{.count = 2000,
                           .faults = {.drop = 0.02, .duplicate = 0.02, .reorder = 0.1}};

Layout small_layout() {
  return {.counter = Layout::Counter{{.bytes = 2}}, .payload = {3, 600, SampleType::ci16be}};
}

/// The allocations from the first packet to the end of the run.
std::size_t allocations_of(Receiver& receiver) {
  const std::size_t before = allocations;
  std::uint64_t placed = 0;
  for (const Window& window : receiver) {
    const Window copy = window;
    placed = receiver.stats(copy.position().source).ledger.placed;
  }
  const std::size_t count = allocations - before;
  EXPECT_GT(placed, 1000U);
  return count;
}

TEST(Allocation, TheCounterSeesTheLibrary) {
  const std::size_t before = allocations;
  const Engine engine;
  EXPECT_GT(allocations, before);
}

TEST(Allocation, NoneFromMemoryWithAnyWorkload) {
  for (const Workload workload :
       {Workload::none, Workload::fft, Workload::gemm, Workload::gemm_fp16}) {
    Receiver receiver{"mem://?count=2000&drop=0.02&duplicate=0.02&reorder=0.1",
                      small_layout(),
                      {.workload = workload, .window_packets = 100, .keep_payloads = true}};
    EXPECT_EQ(allocations_of(receiver), 0U) << to_string(workload);
  }
}

TEST(Allocation, NoneThroughGapsAndRestarts) {
  // At this depth the faults put many packets out of reach, so the stream keeps moving.
  Receiver receiver{"mem://?count=20000&drop=0.7&reorder=0.1",
                    small_layout(),
                    {.window_packets = 3, .reorder_depth = 6, .max_gap = 10}};
  EXPECT_EQ(allocations_of(receiver), 0U);
  EXPECT_GT(receiver.stats().ledger.restarts, 10U);
  EXPECT_GT(receiver.stats().ledger.stray, 10U);
}

TEST(Allocation, NoneFromACaptureOrAFileOfFrames) {
  const TemporaryFolder folder;
  Layout layout = small_layout();
  layout.frame_bytes = layout.packet_bytes();
  for (const char* const name : {"stream.pcap", "stream.frames"}) {
    Sender{folder.path(name), layout, faulty}.run();
    Receiver receiver{folder.path(name), layout, {.window_packets = 64}};
    EXPECT_EQ(allocations_of(receiver), 0U) << name;
  }
}

TEST(Allocation, NoneAtEitherEndOfUdp) {
  Receiver receiver{"udp://127.0.0.1:0",
                    small_layout(),
                    {.window_packets = 64, .idle_timeout = 1ms, .stop_on_idle = 500ms}};
  SenderOptions paced = faulty;
  paced.gbps = 0.05;
  Sender sender{receiver.report().source, small_layout(), paced};
  std::atomic<bool> ready{false};
  const std::jthread sending{[&] {
    ready = true;
    sender.run();
  }};
  while (!ready) std::this_thread::yield();
  EXPECT_EQ(allocations_of(receiver), 0U);
}

TEST(Allocation, NoneForAWindowWrittenToFiles) {
  struct Unheard final : jobs::Messages {
    void note(std::string_view /*text*/) override {}
    void show_warning(std::string_view /*text*/) override {}
  };
  // The job's reports, at its start and its end, do allocate.
  const auto allocations_for = [](std::uint64_t packets) {
    const TemporaryFolder folder;
    jobs::FileClaims claims;
    jobs::ReceiveJob job{
        {.source = "mem://",
         .layout = "bench",
         .receiver = {.workload = Workload::fft, .window_packets = 2, .count = packets},
         .output = folder.path("out"),
         .mask = folder.path("mask.npy"),
         .results = folder.path("results.npy")},
        claims};
    Unheard messages;
    const std::size_t before = allocations;
    const bool ok = job.run(messages, [](const StreamStats& /*stats*/) {}).ok();
    const std::size_t count = allocations - before;
    EXPECT_TRUE(ok);
    EXPECT_EQ(job.summary().stats.windows, packets / 2);
    return count;
  };
  const std::size_t for_few = allocations_for(20);
  EXPECT_LE(allocations_for(400), for_few);
}

}  // namespace
}  // namespace headrace::test
