#include "headrace/stream/receiver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "stream/intake.hpp"
#include "stream/layout_writer.hpp"

namespace headrace {
namespace {

net::RxOptions queue_options(const Layout& layout, const detail::ReceiverSizes& sizes,
                             const ReceiverOptions& options) {
  return {
      .pool_bytes = sizes.pool_bytes,
      .packet_bytes = layout.frame_bytes.value_or(layout.packet_bytes()),
      .header_bytes = layout.payload.offset,
      .port = options.port,
      .fits = [reader = detail::HeaderReader{layout}](
                  net::Segment packet) { return reader.fits(packet); },
      .frame_bytes = layout.frame_bytes,
      .writer = std::make_shared<detail::LayoutWriter>(layout),
  };
}

std::vector<std::string> set_up_warnings(const Layout& layout, const ReceiverOptions& options) {
  const std::uint64_t jump = detail::CounterSpace::of(layout).ambiguous_jump();
  if (jump >= options.reorder_depth) return {};
  return {
      fmt::format("the counter wraps so soon that jumps of {} or more packets cannot be seen, "
                  "and would put samples in the wrong slots; use a wider counter if the "
                  "packets have one",
                  jump)};
}

}  // namespace

struct Receiver::State {
  State(Engine* given_engine, std::string_view source, const Layout& layout,
        const ReceiverOptions& options)
      : engine(given_engine != nullptr ? *given_engine : own_engine.emplace()),
        device(open_device(options.device)),
        sizes(layout, options, device.info().kind),
        warnings(set_up_warnings(layout, options)),
        held_timeout(options.held_timeout),
        queue(net::open_rx_queue(engine, device, source, queue_options(layout, sizes, options))),
        intake(engine, device, *queue, layout, sizes, options) {}

  void check_source(std::size_t source) const {
    if (source != 0) {
      throw SetupError(fmt::format("there is no stream {}; this receiver has only 0", source));
    }
  }

  void throw_if_failed() {
    if (const Status status = intake.pipeline().failure(); status != Status::ok) {
      throw Error(
          fmt::format("a task on {} ended as {}; see the system log (dmesg) for a fault of "
                      "the device",
                      device.name(), to_string(status)));
    }
    if (!intake.source_failed()) return;
    if (queue->live()) throw Error(queue->report().failure);
    throw SetupError(queue->report().failure);
  }

  void throw_if_starved() {
    if (!intake.starved()) {
      starved_since.reset();
    } else if (!starved_since) {
      starved_since = Clock::now();
    } else if (Clock::now() - *starved_since > held_timeout) {
      starved_since.reset();
      throw Error(
          "cannot go on receiving: the program holds every free window; let go of some, or "
          "raise held_windows");
    }
  }

  std::optional<Engine> own_engine;
  Engine& engine;
  Device device;
  detail::ReceiverSizes sizes;
  std::vector<std::string> warnings;
  Clock::duration held_timeout;
  std::unique_ptr<net::RxQueue> queue;
  detail::Intake intake;
  std::optional<Clock::time_point> starved_since;
  bool finished = false;
};

Receiver::Receiver(std::string_view source, const Layout& layout, const ReceiverOptions& options)
    : state_(std::make_unique<State>(nullptr, source, layout, options)) {}

Receiver::Receiver(Engine& engine, std::string_view source, const Layout& layout,
                   const ReceiverOptions& options)
    : state_(std::make_unique<State>(&engine, source, layout, options)) {}

Receiver::Receiver(Receiver&& other) noexcept = default;
Receiver& Receiver::operator=(Receiver&& other) noexcept = default;
Receiver::~Receiver() = default;

std::optional<Window> Receiver::next(Clock::time_point deadline) {
  std::optional<Window> window;
  state_->engine.run_until(
      [&] {
        if (!window) window = try_next();
        return window || finished();
      },
      deadline);
  return window;
}

std::optional<Window> Receiver::try_next() {
  if (state_->finished) return std::nullopt;
  state_->throw_if_starved();
  std::optional<Window> window = state_->intake.pipeline().take();
  if (!window && state_->intake.drained()) {
    state_->finished = true;
    state_->throw_if_failed();
  }
  return window;
}

bool Receiver::finished() const noexcept { return state_->finished; }

void Receiver::stop() noexcept { state_->intake.request_end(); }

void Receiver::close_until(std::uint64_t index, std::size_t source) {
  state_->check_source(source);
  state_->intake.close_until(index);
}

const Device& Receiver::device() const noexcept { return state_->device; }

const WindowShape& Receiver::shape() const noexcept {
  return state_->intake.pipeline().store().shape();
}

bool Receiver::live() const noexcept { return state_->queue->live(); }

std::size_t Receiver::sources() const noexcept { return 1; }

StreamStats Receiver::stats(std::size_t source) const {
  state_->check_source(source);
  return state_->intake.stats();
}

net::RxReport Receiver::report() const {
  net::RxReport report = state_->queue->report();
  report.warnings.insert(report.warnings.begin(), state_->warnings.begin(), state_->warnings.end());

  const detail::Intake& intake = state_->intake;
  std::vector<std::string> clauses = intake.reader().explain();
  if (!clauses.empty()) {
    clauses.front().insert(0, fmt::format("of {} packets, ", intake.arrived()));
    clauses.emplace_back("check that the layout is the one for this stream");
  }
  if (const std::uint64_t stray = intake.stats().ledger.stray; stray != 0) {
    clauses.push_back(
        fmt::format("{} packets had counters that follow no stream; check [counter]", stray));
  }
  // A live source's hint is about silence. A file's says what else it holds.
  if (!report.hint.empty() && (intake.arrived() == 0 || !live())) clauses.push_back(report.hint);
  report.hint = fmt::to_string(fmt::join(clauses, "; "));
  return report;
}

}  // namespace headrace
