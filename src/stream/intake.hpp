#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "headrace/core/context.hpp"
#include "stream/assembler.hpp"
#include "stream/header_reader.hpp"
#include "stream/pipeline.hpp"
#include "stream/sequencer.hpp"

namespace headrace::detail {

/// A receiver's loop, as a context. Each poll takes one batch from the queue through the header
/// reader, the sequencer and the assembler into the pipeline, and takes no more while a batch is
/// waiting for room. It also keeps the clocks that flush and end the stream.
class Intake final : public Context {
 public:
  /// Throws SetupError.
  Intake(Engine& engine, const Device& device, net::RxQueue& queue, const Layout& layout,
         const ReceiverSizes& sizes, const ReceiverOptions& options);
  ~Intake() override;

  Pipeline& pipeline() noexcept { return pipeline_; }
  const Pipeline& pipeline() const noexcept { return pipeline_; }
  const HeaderReader& reader() const noexcept { return reader_; }

  /// Safe on any thread and in a signal handler.
  void request_end() noexcept;
  void close_until(std::uint64_t index) noexcept;

  /// Whether no more windows will become ready.
  bool drained() const noexcept;
  bool source_failed() const noexcept { return source_failed_; }
  /// Whether nothing can happen until the caller lets go of a window.
  bool starved() const noexcept;

  std::uint64_t arrived() const noexcept { return arrived_; }
  std::size_t suspects() const noexcept { return sequencer_.suspects(); }
  StreamStats stats() const noexcept;

 private:
  std::size_t progress() override;
  Clock::time_point prepare_to_sleep() noexcept override;

  void skip_backlog() noexcept;
  bool take_batch() noexcept;
  void sequence_batch() noexcept;
  bool finish_batch() noexcept;
  void end() noexcept;
  bool should_submit() const noexcept;
  Clock::time_point flush_time() const noexcept;
  Clock::time_point silence_limit() const noexcept;

  net::RxQueue& queue_;
  HeaderReader reader_;
  Sequencer sequencer_;
  Pipeline pipeline_;
  Assembler assembler_;

  std::uint64_t count_limit_;
  std::optional<Clock::duration> duration_;
  std::optional<Clock::duration> stop_on_idle_;
  Clock::duration idle_timeout_;
  bool gathers_runs_;

  std::vector<net::Packet> batch_;
  std::size_t batch_count_ = 0;
  std::size_t steps_done_ = 0;
  bool stalled_ = false;              // The batch is waiting for room.
  Status queue_status_ = Status::ok;  // What `receive()` last returned.
  std::uint64_t arrived_ = 0;
  std::optional<std::uint64_t> close_index_;
  std::atomic<bool> end_requested_{false};
  std::uint64_t bytes_since_stop_ = 0;
  std::uint64_t drops_before_ = 0;
  std::uint64_t drops_at_end_ = 0;
  bool ended_ = false;
  bool source_failed_ = false;

  Clock::time_point now_;
  std::optional<Clock::time_point> end_time_;  // Set by the first poll.
  Clock::time_point end_when_empty_ = never;
  std::optional<Clock::time_point> gathering_since_;
  std::optional<Clock::time_point> unflushed_since_;  // The latest packet that fitted the layout.
  Clock::time_point first_packet_time_;
  Clock::time_point last_packet_time_;
  Clock::time_point busy_until_;
};

}  // namespace headrace::detail
