#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "headrace/compute/context.hpp"
#include "headrace/net/rx_queue.hpp"
#include "stream/sizes.hpp"
#include "stream/window_store.hpp"

namespace headrace::detail {

/// The device's side of a receiver. It gathers placements into runs, each one task, follows them
/// with the workload on the windows that they complete, and gives packets back to their queue only
/// once the device has read them. A call that returns false is to be made again once `reap()` has
/// freed a run.
class Pipeline {
 public:
  /// Throws SetupError.
  Pipeline(Engine& engine, const Device& device, net::RxQueue& queue, const ReceiverSizes& sizes,
           const ReceiverOptions& options);

  /// Makes the device let go of all memory. Must come before any of that memory goes.
  void stop() noexcept { context_.stop(); }

  WindowStore& store() const noexcept { return *store_; }

  /// `payload` lies in `source`, which outlives the pipeline.
  [[nodiscard]] bool place(const Buffer& source, const std::byte* payload,
                           std::uint32_t slot) noexcept {
    const bool joins = open_ != nullptr && open_->source == &source &&
                       open_->count < run_packets_ && payload >= open_->begin &&
                       static_cast<std::size_t>(payload - open_->begin) <= max_offset_;
    if (!joins && !start_run(source, payload)) [[unlikely]]
      return false;
    const auto offset = static_cast<std::uint32_t>(payload - open_->begin);
    open_->placements[open_->count++] = {offset, slot};
    open_->last_offset = std::max(open_->last_offset, offset);
    return true;
  }

  [[nodiscard]] bool zero(std::uint32_t slot) noexcept;

  /// The packets go back to the queue when all that has been placed so far has been read.
  [[nodiscard]] bool retire(std::span<const net::Packet> packets) noexcept;

  /// The window is delivered when all that has been placed so far, and its workload, are done.
  void deliver(Lease lease, const WindowPosition& position) noexcept;

  /// Hands the device what has been gathered.
  void submit() noexcept;

  /// Takes in what the device has finished, and returns 0 if that was nothing.
  std::size_t reap() noexcept;
  /// Whether `reap()` has work that no completion will announce.
  bool can_reap() const noexcept { return !device_idle() && context_.in_flight() == 0; }

  std::optional<Window> take() noexcept;

  /// Whether a run, gathered or with the device, reads from `source`.
  bool reads(const Buffer& source) const noexcept;
  bool has_gathered() const noexcept { return open_ != nullptr || has_gathered_window(); }
  std::size_t gathered_bytes() const noexcept { return open_ != nullptr ? open_->last_offset : 0; }
  bool has_gathered_window() const noexcept { return windows_submitted_ != windows_closed_; }
  bool device_idle() const noexcept {
    return runs_done_ == runs_submitted_ && windows_ready_ == windows_submitted_;
  }
  bool has_ready_window() const noexcept { return windows_taken_ != windows_ready_; }

  /// The status of the first task that failed. Nothing is delivered after it.
  Status failure() const noexcept { return failure_; }
  std::uint64_t windows() const noexcept { return distinct_windows_; }
  std::uint64_t rows_out_of_range() const noexcept { return rows_out_of_range_; }

 private:
  struct Run {
    compute::Place task;
    std::vector<compute::Placement> placements;
    std::size_t count = 0;
    const Buffer* source = nullptr;  // Null until it has a payload.
    const std::byte* begin = nullptr;
    std::uint32_t last_offset = 0;
    std::vector<net::PacketToken> tokens;
  };

  struct Delivery {
    Lease lease;
    WindowPosition position;
    std::uint64_t runs_before = 0;
    compute::Transform task;
  };

  bool open_run() noexcept;
  bool start_run(const Buffer& source, const std::byte* payload) noexcept;
  bool succeeded(const Task& task) noexcept;

  net::RxQueue& queue_;
  std::size_t run_packets_;
  std::size_t max_offset_;
  compute::Context context_;
  std::optional<compute::Plan> plan_;
  std::shared_ptr<WindowStore> store_;

  // Two rings, and how many entries have reached each stage.
  std::vector<Run> runs_;
  Run* open_ = nullptr;
  std::uint64_t runs_submitted_ = 0;
  std::uint64_t runs_done_ = 0;
  std::vector<Delivery> deliveries_;
  std::uint64_t windows_closed_ = 0;
  std::uint64_t windows_submitted_ = 0;
  std::uint64_t windows_ready_ = 0;
  std::uint64_t windows_taken_ = 0;

  Status failure_ = Status::ok;
  std::uint64_t distinct_windows_ = 0;
  std::uint64_t rows_out_of_range_ = 0;
};

}  // namespace headrace::detail
