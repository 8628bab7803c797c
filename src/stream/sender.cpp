#include "headrace/stream/sender.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "core/text.hpp"
#include "headrace/net/tx_queue.hpp"
#include "net/fault_plan.hpp"
#include "stream/layout_writer.hpp"
#include "stream/pacer.hpp"
#include "stream/payload_input.hpp"

namespace headrace {
namespace {

using namespace std::chrono_literals;
using detail::Pacer;

constexpr Clock::time_point at_once = Clock::time_point::min();
constexpr Clock::time_point never = Clock::time_point::max();

constexpr std::size_t max_burst_packets = 256;
// A long run of drops ends a burst, so that `stop()` and deadlines are still seen.
constexpr std::size_t max_burst_steps = 16 * max_burst_packets;
// A shorter sleep would overrun by more than its length.
constexpr auto shortest_sleep = 50us;
// How long a stopped sender waits for a destination that takes nothing.
constexpr auto patience = 1s;

std::optional<Pacer> make_pacer(std::optional<double> gbps, std::size_t payload_bytes) {
  if (!gbps) return std::nullopt;
  if (!std::isfinite(*gbps) || *gbps <= 0) {
    throw SetupError(fmt::format("cannot send at {} Gb/s; give a rate above 0", *gbps));
  }
  return Pacer{Pacer::Seconds{8e-9 * static_cast<double>(payload_bytes) / *gbps}};
}

/// How many packets pass before the counter repeats.
double range_in_packets(const Layout::Counter& counter) {
  const auto range = [](const Field& field) { return static_cast<double>(field.max_value()) + 1; };
  double values = counter.modulus ? static_cast<double>(*counter.modulus) : range(counter.field);
  if (counter.outer) {
    values *= range(counter.outer->field) / static_cast<double>(counter.outer->step);
  }
  return values / static_cast<double>(counter.step);
}

std::optional<std::string> why_faults_mislead(const Layout& layout, const net::Faults& faults) {
  if (!layout.counter) {
    if (faults.drop == 0 && faults.duplicate == 0 && faults.reorder == 0) return std::nullopt;
    return "the layout has no counter, so a receiver cannot see these faults; add a [counter]";
  }
  const double half_range = std::ceil(range_in_packets(*layout.counter) / 2);
  // The packet after a run that is held back jumps ahead by one more than the distance.
  if (faults.reorder == 0 || static_cast<double>(faults.reorder_distance) + 1 < half_range) {
    return std::nullopt;
  }
  return fmt::format(
      "the reorder distance of {} is too long for the layout's counter, which cannot tell jumps of "
      "{} packets or more, so a receiver may misplace packets; {}",
      faults.reorder_distance, half_range,
      half_range > 2 ? fmt::format("use at most {}", half_range - 2) : "do not reorder");
}

}  // namespace

struct Sender::State {
  State(std::string_view destination, const Layout& layout, SenderOptions sender_options)
      : options(std::move(sender_options)),
        payload(layout.payload),
        writer(layout),
        plan(options.faults, options.count),
        pacer(make_pacer(options.gbps, payload.bytes)),
        // Dropping a packet takes knowing that it is not the last.
        lookahead(options.faults.drop > 0 ? 1 : 0) {
    if (options.duration && *options.duration <= 0ns) {
      throw SetupError("cannot send for no time; give a duration above 0");
    }
    if (auto warning = why_faults_mislead(layout, options.faults)) warnings.push_back(*warning);
    if (options.input) {
      input.emplace(engine, *options.input, payload.bytes, 1 + plan.reach() + lookahead,
                    options.count.has_value());
      if (input->is_at(std::string{destination})) {
        throw SetupError(fmt::format("cannot write to {}: it is the input; choose another path",
                                     detail::quote(destination)));
      }
    }
    queue = net::open_tx_queue(
        engine, destination,
        {.packet_bytes = writer.packet_bytes(), .bare_frames = layout.frame_bytes.has_value()});
  }

  void start(Clock::time_point now) noexcept {
    started = latest = now;
    if (pacer) pacer->start(now);
    if (options.duration && *options.duration < never - now) ends = now + *options.duration;
  }

  /// Sends at most one burst. Returns when to go on, unless the engine wakes before.
  Clock::time_point step(Clock::time_point now) {
    const bool stopped = stop_requested.load(std::memory_order_relaxed);
    if (!cut_short && (stopped || now >= ends)) {
      plan.end_at(0);
      cut_short = true;
    }
    const Clock::time_point alarm = cut_short ? never : ends;
    const bool paced = pacer && !cut_short;
    if (paced && now < pacer->next_burst()) return std::min(pacer->next_burst(), alarm);

    std::span<net::Frame> burst{frames};
    if (paced) burst = burst.first(pacer->burst_packets(burst.size()));
    const auto [status, count] =
        plan.done() ? net::Acquired{queue->flush()} : queue->acquire(burst);
    if (status == Status::again) return stopped ? wait_or_give_up(now) : alarm;
    if (status != Status::ok) throw Error(queue->report().failure);
    if (plan.done()) {
      finished = true;
      return at_once;
    }
    const auto [filled, starved] = fill(burst.first(count));
    if (filled != 0) queue->send(burst.first(filled));
    if (filled != 0 && paced) pacer->add_burst(filled, now);
    return starved ? alarm : at_once;
  }

  struct Filled {
    std::size_t count = 0;
    bool starved = false;  // The input has no more yet.
  };

  Filled fill(std::span<const net::Frame> burst) {
    std::size_t count = 0;
    for (std::size_t steps = 0; count < burst.size() && steps < max_burst_steps; ++steps) {
      if (const auto index = plan.next()) {
        write_packet(*index, burst[count++].data());
        continue;
      }
      if (input && !plan.all_drawn() && !read_input()) return {count, true};
      if (plan.done()) break;
      plan.advance();
    }
    return {count};
  }

  /// Whether the plan may draw its next index.
  bool read_input() {
    const bool is_last = cut_short || plan.drawn() + 1 == options.count;
    if (!input->read_until(plan.drawn() + 1 + (is_last ? 0 : lookahead))) return false;
    if (input->ended()) plan.end_at(input->payloads());
    return true;
  }

  void write_packet(std::uint64_t index, std::byte* packet) const noexcept {
    if (input) {
      std::ranges::copy(input->payload(index), packet + payload.offset);
    } else {
      writer.write_payload(index, packet);
    }
    writer.write_header(index, packet);
  }

  Clock::time_point wait_or_give_up(Clock::time_point now) noexcept {
    if (gives_up == never || sent_when_blocked != queue->sent()) {
      sent_when_blocked = queue->sent();
      gives_up = now + patience;
    }
    if (now < gives_up) return gives_up;
    queue->stop();
    finished = true;
    return at_once;
  }

  void collect_warnings() {
    const auto add = [this](const std::string& warning) {
      if (std::ranges::find(warnings, warning) == warnings.end()) warnings.push_back(warning);
    };
    if (input && input->padding_bytes() != 0 && input->padded_index() < plan.drawn()) {
      add(fmt::format(
          "{} ends inside a payload, which was padded with {} zero bytes; make its size "
          "a multiple of {}",
          input->name(), input->padding_bytes(), payload.bytes));
    }
    if (input && input->ended() && input->payloads() < options.count.value_or(0)) {
      add(fmt::format("{} ended after {} of the {} packets; give a file, which can be repeated",
                      input->name(), input->payloads(), *options.count));
    }
    if (queue->state() != ContextState::running) {
      add("the destination took nothing for 1 s after the stop, so the last packets were not sent; "
          "keep its reader running until the end");
    }
    std::ranges::for_each(queue->report().warnings, add);
  }

  const SenderOptions options;
  const Layout::Payload payload;
  const detail::LayoutWriter writer;
  net::FaultPlan plan;
  std::optional<Pacer> pacer;
  const std::size_t lookahead;

  Engine engine;
  std::optional<detail::PayloadInput> input;
  std::unique_ptr<net::TxQueue> queue;
  std::array<net::Frame, max_burst_packets> frames;

  std::optional<Clock::time_point> started;
  Clock::time_point latest;
  Clock::time_point ends = never;
  Clock::time_point gives_up = never;
  std::uint64_t sent_when_blocked = 0;
  std::atomic<bool> stop_requested{false};
  bool cut_short = false;  // By `stop()` or the duration.
  bool finished = false;
  std::vector<std::string> warnings;
};

Sender::Sender(std::string_view destination, const Layout& layout, const SenderOptions& options) {
  layout.validate();
  state_ = std::make_unique<State>(destination, layout, options);
}

Sender::Sender(Sender&& other) noexcept = default;
Sender& Sender::operator=(Sender&& other) noexcept = default;
Sender::~Sender() = default;

bool Sender::run(Clock::time_point deadline) {
  State& state = *state_;
  Clock::time_point now = Clock::now();
  if (!state.started) state.start(now);
  while (!state.finished) {
    const Clock::time_point resume = std::min(state.step(now), deadline);
    now = Clock::now();
    if (resume > now + shortest_sleep) {
      state.engine.wait(resume);
      now = Clock::now();
    }
    state.latest = now;
    if (now >= deadline) break;
  }
  return state.finished;
}

void Sender::stop() noexcept {
  state_->stop_requested.store(true, std::memory_order_relaxed);
  state_->engine.wake();
}

SenderStats Sender::stats() const noexcept {
  const State& state = *state_;
  const net::FaultCounts& counts = state.plan.counts();
  SenderStats stats{.sent = state.queue->sent(),
                    .dropped = counts.dropped,
                    .duplicated = counts.duplicated,
                    .reordered = counts.reordered};
  if (state.started) stats.seconds = Pacer::Seconds{state.latest - *state.started}.count();
  if (stats.seconds > 0) {
    stats.gbps = 8e-9 * static_cast<double>(stats.sent * state.payload.bytes) / stats.seconds;
  }
  return stats;
}

std::vector<std::string> Sender::warnings() const {
  state_->collect_warnings();
  return state_->warnings;
}

}  // namespace headrace
