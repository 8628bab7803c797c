#include "stream/intake.hpp"

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

/// The longest that packets wait for more to share their copy.
constexpr auto gather_time = 1ms;
/// A copy of this size is worth its launch, and frees the pool while that is still in the cache.
constexpr std::size_t worthwhile_run_bytes = mib;
/// After a stop, the least time to go on taking what a live source holds, since a queue may say
/// `again` for a moment to let packets gather.
constexpr auto least_drain_time = 1ms;
/// Windows may be let go of on any thread, which wakes nobody.
constexpr auto held_window_check = 500us;

/// What packets took of a source's buffer, at least: even an empty one takes some.
std::uint64_t backlog_bytes(std::span<const net::Packet> packets) {
  std::uint64_t bytes = 0;
  for (const net::Packet& packet : packets) bytes += std::max<std::uint32_t>(packet.wire_bytes, 16);
  return bytes;
}

}  // namespace

Intake::Intake(Engine& engine, const Device& device, net::RxQueue& queue, const Layout& layout,
               const ReceiverSizes& sizes, const ReceiverOptions& options)
    // The pipeline's warm-up polls the engine, which must leave this context alone until it is
    // whole.
    : Context(engine, ContextState::starting),
      queue_(queue),
      reader_(layout),
      sequencer_({.counter = CounterSpace::of(layout),
                  .window_slots = sizes.shape.slots,
                  .reorder_depth = options.reorder_depth,
                  .max_gap = options.max_gap,
                  .batch_packets = sizes.batch_packets}),
      pipeline_(engine, device, queue, sizes, options),
      assembler_(pipeline_, device, queue.pool().buffer(), layout, sizes.open_windows),
      count_limit_(options.count.value_or(std::numeric_limits<std::uint64_t>::max())),
      duration_(options.duration),
      stop_on_idle_(options.stop_on_idle),
      idle_timeout_(options.idle_timeout),
      gathers_runs_(sizes.gathers_runs),
      batch_(sizes.batch_packets) {
  if (queue_.drops() != 0) skip_backlog();
  set_running();
}

// The source overflowed during set-up. Starting with what it holds would put a gap in the stream
// that is nobody's loss, so the run starts with what comes next.
void Intake::skip_backlog() noexcept {
  for (std::uint64_t bytes = 0; bytes <= queue_.max_backlog_bytes();) {
    const auto packets = std::span{batch_}.first(queue_.receive(batch_).count);
    if (packets.empty()) break;
    bytes += backlog_bytes(packets);
    for (const net::Packet& packet : packets) queue_.release({&packet.token, 1});
  }
  drops_before_ = queue_.drops();
}

// The device may be reading the assembler's shelves, which go before the pipeline does.
Intake::~Intake() { pipeline_.stop(); }

void Intake::request_end() noexcept {
  end_requested_ = true;
  engine().wake();
}

void Intake::close_until(std::uint64_t index) noexcept {
  close_index_ = std::max(index, close_index_.value_or(0));
}

bool Intake::drained() const noexcept {
  return pipeline_.failure() != Status::ok ||
         (ended_ && !stalled_ && !pipeline_.has_gathered() && pipeline_.device_idle());
}

bool Intake::starved() const noexcept {
  return stalled_ && pipeline_.store().exhausted() && pipeline_.device_idle() &&
         !pipeline_.has_gathered() && !pipeline_.has_ready_window();
}

StreamStats Intake::stats() const noexcept {
  StreamStats stats{.ledger = sequencer_.ledger(),
                    .source_drops = (ended_ ? drops_at_end_ : queue_.drops()) - drops_before_,
                    .windows = pipeline_.windows(),
                    .rows_out_of_range = pipeline_.rows_out_of_range()};
  stats.ledger.received = arrived_ - sequencer_.suspects();
  stats.ledger.filtered = reader_.filtered();
  stats.ledger.malformed = reader_.malformed();
  stats.seconds = std::chrono::duration<double>{busy_until_ - first_packet_time_}.count();
  const std::uint64_t bits = 8 * stats.ledger.placed * pipeline_.store().shape().payload_bytes;
  if (stats.seconds > 0) stats.gbps = static_cast<double>(bits) / stats.seconds / 1e9;
  return stats;
}

std::size_t Intake::progress() {
  if (state() != ContextState::running || drained()) return 0;
  std::size_t work = pipeline_.reap();
  now_ = Clock::now();
  if (!end_time_) end_time_ = duration_ ? now_ + *duration_ : never;
  // What is done during a live source's silence is not part of the time that its packets took.
  if (work != 0 && (!queue_.live() || now_ - busy_until_ < gather_time)) busy_until_ = now_;
  if (pipeline_.failure() != Status::ok) return 1;

  if (stalled_ || (!ended_ && take_batch())) {
    const std::size_t steps_before = steps_done_;
    stalled_ = !finish_batch();
    work += !stalled_ || steps_done_ != steps_before ? 1 : 0;
  }
  if (!pipeline_.has_gathered()) {
    gathering_since_.reset();
  } else if (should_submit()) {
    pipeline_.submit();
    gathering_since_.reset();
    ++work;
  } else if (!gathering_since_) {
    gathering_since_ = now_;
  }
  return work;
}

// Returns whether there are packets or steps to work on.
bool Intake::take_batch() noexcept {
  if (close_index_) {
    sequencer_.close_until(*close_index_);
    close_index_.reset();
    return true;
  }
  // A stop keeps what had arrived: it takes effect when the source is empty, or has given all that
  // it could have held.
  if (end_requested_ && end_when_empty_ == never) end_when_empty_ = now_ + least_drain_time;
  const bool stopping = end_when_empty_ != never;
  if (now_ >= *end_time_ || arrived_ == count_limit_ ||
      (stopping && bytes_since_stop_ >= queue_.max_backlog_bytes())) {
    end();
    return true;
  }

  const std::size_t wanted = std::min<std::uint64_t>(batch_.size(), count_limit_ - arrived_);
  const net::Received received = queue_.receive(std::span{batch_}.first(wanted));
  queue_status_ = received.status;
  batch_count_ = received.count;
  switch (received.status) {
    case Status::ok:
      sequence_batch();
      if (stopping) bytes_since_stop_ += backlog_bytes(std::span{batch_}.first(batch_count_));
      return true;
    case Status::no_buffers:
      return false;
    case Status::again:
      if (now_ >= silence_limit()) break;
      if (now_ < flush_time()) return false;
      sequencer_.flush();
      unflushed_since_.reset();
      return true;
    default:
      source_failed_ = received.status != Status::end_of_stream;
  }
  end();
  return true;
}

void Intake::sequence_batch() noexcept {
  const std::span<const net::Packet> packets = std::span{batch_}.first(batch_count_);
  // Each header is a cache miss, and these overlap.
  for (const net::Packet& packet : packets) {
    if (packet.head.size() > reader_.first_offset()) {
      __builtin_prefetch(packet.head.data() + reader_.first_offset());
    }
  }
  bool any_fitted = false;
  for (std::uint32_t number = 0; number < packets.size(); ++number) {
    const auto counter = reader_.read(packets[number]);
    if (!counter) continue;
    any_fitted = true;
    if (reader_.has_counter()) {
      sequencer_.push(*counter, number);
    } else {
      sequencer_.push_next(number);
    }
  }
  if (arrived_ == 0) first_packet_time_ = now_;
  arrived_ += packets.size();
  busy_until_ = last_packet_time_ = now_;
  if (any_fitted) unflushed_since_ = now_;
}

// Returns whether the batch and its steps are wholly in the pipeline.
bool Intake::finish_batch() noexcept {
  const auto packets = std::span{batch_}.first(batch_count_);
  steps_done_ += assembler_.apply(sequencer_.steps().subspan(steps_done_), packets);
  if (steps_done_ != sequencer_.steps().size() || !pipeline_.retire(packets)) return false;
  sequencer_.clear_steps();
  steps_done_ = batch_count_ = 0;
  return true;
}

void Intake::end() noexcept {
  drops_at_end_ = queue_.drops();
  queue_.stop();
  sequencer_.finish();
  ended_ = true;
}

// A full run goes at once. A part one goes when the device has nothing else to do, so that runs
// grow with the load, and even then only if it is large or something is waiting on it.
bool Intake::should_submit() const noexcept {
  if (!gathers_runs_ || ended_) return true;
  if (!pipeline_.device_idle()) return false;
  return stalled_ || queue_status_ == Status::no_buffers || pipeline_.has_gathered_window() ||
         pipeline_.gathered_bytes() >= worthwhile_run_bytes ||
         (gathering_since_ && now_ >= *gathering_since_ + gather_time);
}

Clock::time_point Intake::flush_time() const noexcept {
  return queue_.live() && unflushed_since_ ? *unflushed_since_ + idle_timeout_ : never;
}

Clock::time_point Intake::silence_limit() const noexcept {
  return std::min(end_when_empty_,
                  stop_on_idle_ && arrived_ != 0 ? last_packet_time_ + *stop_on_idle_ : never);
}

// The queue and the compute context wake the engine for packets and for finished tasks.
Clock::time_point Intake::prepare_to_sleep() noexcept {
  if (state() != ContextState::running || drained()) return never;
  if (pipeline_.can_reap()) return at_once;
  Clock::time_point time = never;
  if (gathering_since_ && pipeline_.device_idle()) time = *gathering_since_ + gather_time;
  if (stalled_) {
    if (!pipeline_.store().exhausted() && pipeline_.device_idle()) return at_once;
    return std::min(time, Clock::now() + held_window_check);
  }
  if (ended_) return time;
  if (queue_status_ == Status::ok || close_index_) return at_once;
  if (queue_status_ == Status::again) time = std::min({time, flush_time(), silence_limit()});
  return std::min(time, *end_time_);
}

}  // namespace headrace::detail
