// mem:// stands in for a NIC. A thread writes packets into a ring of frames, and the consumer
// learns only how many are ready.

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "net/fault_plan.hpp"
#include "net/packet_ring.hpp"
#include "net/transports.hpp"

namespace headrace::net {
namespace {

constexpr std::size_t frame_alignment = 64;
constexpr std::size_t least_frames = 4;
// Two cache lines, since x86 fetches them in pairs.
constexpr std::size_t unshared_bytes = 128;
constexpr std::size_t max_batch_frames = 64;
constexpr std::size_t max_batch_bytes = 256 * detail::kib;
constexpr std::size_t prefetch_frames = 16;
constexpr std::chrono::microseconds spin_time{100};
// Set in the count of frames written, once that is final.
constexpr std::uint64_t ended_flag = std::uint64_t{1} << 63;
constexpr Endpoint no_endpoint;

void prefetch_for_writing(const std::byte* address) noexcept {
#ifdef __x86_64__
  // The builtin fetches for reading unless the whole build assumes this instruction.
  asm volatile("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
#endif
}

void relax_cpu() noexcept {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

class MemoryRx final : public RxQueue {
 public:
  MemoryRx(Engine& engine, const Device& device, const RxOptions& options, std::string source,
           FaultPlan plan, bool fresh_payloads)
      : RxQueue(engine),
        source_(std::move(source)),
        writer_(options.writer),
        fresh_payloads_(fresh_payloads),
        packet_bytes_(writer_->packet_bytes()),
        stride_(detail::round_up(std::max<std::size_t>(packet_bytes_, 1), frame_alignment)),
        frames_(checked_pool_bytes(options.pool_bytes, least_frames * stride_) / stride_),
        pool_(Region::allocate(frames_ * stride_, device, MemoryKind::host)),
        memory_(pool_.buffer().data()),
        released_(frames_),
        plan_(std::move(plan)) {
    if (!fresh_payloads_) {
      for (std::size_t frame = 0; frame < frames_; ++frame) {
        writer_->write_payload(frame, address(frame));
      }
    }
    try {
      thread_ = std::thread{[this] { generate(); }};
    } catch (const std::system_error& error) {
      throw SetupError(fmt::format("cannot start the thread of mem://: {}; check `ulimit -u`",
                                   error.code().message()));
    }
  }

  ~MemoryRx() override {
    closing_ = true;
    wake_writer();
    thread_.join();
  }

  Received receive(std::span<Packet> packets) noexcept override {
    awaited_ = false;
    if (state() != ContextState::running) return {Status::not_running};
    if (ready() < packets.size()) known_written_ = written_.load(std::memory_order_acquire);
    const std::size_t count = std::min(ready(), packets.size());
    if (count == 0) {
      if (known_written_ == (taken_ | ended_flag)) return {Status::end_of_stream};
      if (taken_ - reusable_ == frames_) return {Status::no_buffers};
      awaited_ = true;
      return {Status::again};
    }
    std::size_t frame = next_to_take_;
    for (Packet& packet : packets.first(count)) {
      __builtin_prefetch(address(frame));
      // Field by field: a whole new Packet would be built on the stack and copied.
      packet.head = {address(frame), packet_bytes_};
      packet.rest = {};
      packet.wire_bytes = static_cast<std::uint32_t>(packet_bytes_);
      packet.token = static_cast<PacketToken>(frame);
      packet.arrival = {};
      packet.sender = no_endpoint;
      packet.destination = no_endpoint;
      frame = after(frame);
    }
    next_to_take_ = frame;
    taken_ += count;
    return {Status::ok, count};
  }

  void release(std::span<const PacketToken> tokens) noexcept override {
    for (const PacketToken frame : tokens) released_[frame] = 1;
    if (released_[oldest_held_] == 0) return;
    for (; released_[oldest_held_] != 0; oldest_held_ = after(oldest_held_)) {
      released_[oldest_held_] = 0;
      ++reusable_;
    }
    freed_ = reusable_;
    wake_writer();
  }

  const Region& pool() const noexcept override { return pool_; }
  bool live() const noexcept override { return false; }

  RxReport report() const override {
    return {.source = source_,
            .figures = {{"generated", generated_},
                        {"dropped", dropped_},
                        {"duplicated", duplicated_},
                        {"reordered", reordered_}}};
  }

 private:
  std::size_t progress() override { return 0; }

  // Each side raises its flag and then reads the other's counter, and writes its own counter and
  // then reads the other's flag. All four are sequentially consistent, so no wake-up is lost.
  Clock::time_point prepare_to_sleep() noexcept override {
    if (!awaited_) return never;
    consumer_asleep_ = true;
    return written_ != taken_ ? at_once : never;
  }

  void wake_writer() noexcept {
    if (writer_asleep_ != 0 && writer_asleep_.exchange(0) != 0) writer_asleep_.notify_one();
  }

  std::byte* address(std::size_t frame) const noexcept { return memory_ + frame * stride_; }
  std::size_t after(std::size_t frame) const noexcept {
    return frame + 1 == frames_ ? 0 : frame + 1;
  }
  std::size_t ready() const noexcept { return (known_written_ & ~ended_flag) - taken_; }

  // The rest runs on the writer's thread.

  void generate() noexcept {
    const std::size_t batch_frames =
        fresh_payloads_ ? std::clamp<std::size_t>(max_batch_bytes / stride_, 1, max_batch_frames)
                        : max_batch_frames;
    std::size_t free_frames = 0;
    while (!plan_.done() && !closing_) {
      if (free_frames < batch_frames) free_frames = wait_for_frames();
      free_frames -= write_batch(std::min(free_frames, batch_frames), free_frames);
      publish();
    }
  }

  /// Returns how many are free, which is 0 only when closing.
  std::size_t wait_for_frames() noexcept {
    const auto free_frames = [&] { return frames_ - (plan_.counts().emitted - freed_); };
    const auto blocked = [&] { return free_frames() == 0 && !closing_; };
    if (blocked()) {
      for (const auto until = Clock::now() + spin_time; blocked() && Clock::now() < until;) {
        relax_cpu();
      }
    }
    while (blocked()) {
      writer_asleep_ = 1;
      if (blocked()) writer_asleep_.wait(1);
      writer_asleep_ = 0;
    }
    return free_frames();
  }

  /// Writes at most `limit` frames and returns how many. A long run of drops also ends a batch.
  std::size_t write_batch(std::size_t limit, std::size_t free_frames) noexcept {
    std::size_t count = 0;
    for (std::size_t steps = 0; count < limit && steps < 4 * limit && !plan_.done(); ++steps) {
      const auto index = plan_.next();
      if (!index) {
        plan_.advance();
        continue;
      }
      if (count + prefetch_frames < free_frames) {
        const std::size_t ahead = next_to_write_ + prefetch_frames;
        prefetch_for_writing(address(ahead < frames_ ? ahead : ahead - frames_));
      }
      if (fresh_payloads_) writer_->write_payload(*index, address(next_to_write_));
      writer_->write_header(*index, address(next_to_write_));
      next_to_write_ = after(next_to_write_);
      ++count;
    }
    return count;
  }

  void publish() noexcept {
    const FaultCounts& counts = plan_.counts();
    generated_.store(counts.emitted, std::memory_order_relaxed);
    dropped_.store(counts.dropped, std::memory_order_relaxed);
    duplicated_.store(counts.duplicated, std::memory_order_relaxed);
    reordered_.store(counts.reordered, std::memory_order_relaxed);
    written_ = counts.emitted | (plan_.done() ? ended_flag : 0);
    if (consumer_asleep_ && consumer_asleep_.exchange(false)) engine().wake();
  }

  const std::string source_;
  const std::shared_ptr<const PacketWriter> writer_;
  const bool fresh_payloads_;
  const std::size_t packet_bytes_;
  const std::size_t stride_;
  const std::size_t frames_;
  const Region pool_;
  std::byte* const memory_;
  std::thread thread_;

  // The consumer's own.
  alignas(unshared_bytes) std::vector<std::uint8_t> released_;  // Behind a frame still held.
  std::uint64_t known_written_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t reusable_ = 0;
  std::size_t next_to_take_ = 0;
  std::size_t oldest_held_ = 0;
  bool awaited_ = false;

  // The writer's own, but for `report()`.
  alignas(unshared_bytes) FaultPlan plan_;
  std::size_t next_to_write_ = 0;
  std::atomic<std::uint64_t> generated_{0};
  std::atomic<std::uint64_t> dropped_{0};
  std::atomic<std::uint64_t> duplicated_{0};
  std::atomic<std::uint64_t> reordered_{0};

  alignas(unshared_bytes) std::atomic<std::uint64_t> written_{0};
  alignas(unshared_bytes) std::atomic<std::uint64_t> freed_{0};
  alignas(unshared_bytes) std::atomic<std::uint32_t> writer_asleep_{0};  // A futex's width.
  std::atomic<bool> consumer_asleep_{false};
  std::atomic<bool> closing_{false};
};

Faults take_faults(Uri& uri) {
  Faults faults;
  faults.drop = uri.take_number("drop").value_or(faults.drop);
  faults.duplicate = uri.take_number("duplicate").value_or(faults.duplicate);
  faults.reorder = uri.take_number("reorder").value_or(faults.reorder);
  faults.reorder_distance = uri.take_count("reorder_distance").value_or(faults.reorder_distance);
  faults.seed = uri.take_count("seed").value_or(faults.seed);
  return faults;
}

}  // namespace

std::unique_ptr<RxQueue> open_memory_rx(Engine& engine, const Device& device, Uri& uri,
                                        const RxOptions& options) {
  const auto refuse = [&](std::string_view why) {
    return SetupError(fmt::format("cannot open {}: {}", detail::quote(uri.text()), why));
  };
  if (!uri.authority().empty()) {
    throw refuse("mem:// takes no name; put options after '?', as in mem://?count=1000");
  }
  const auto count = uri.take_count("count");
  const Faults faults = take_faults(uri);
  const std::string payloads = uri.take("payloads").value_or("fresh");
  uri.refuse_unknown();
  if (payloads != "fresh" && payloads != "once") {
    throw refuse(fmt::format("'payloads' is {}; write fresh or once", detail::quote(payloads)));
  }
  if (!options.writer) throw refuse("nothing makes its packets; set RxOptions::writer");
  return std::make_unique<MemoryRx>(engine, device, options, uri.text(), FaultPlan{faults, count},
                                    payloads == "fresh");
}

}  // namespace headrace::net
