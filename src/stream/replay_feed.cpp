// Takes the UDP payloads of a capture, at its own timing or at a rate.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "headrace/net/rx_queue.hpp"
#include "net/udp/socket.hpp"
#include "net/uri.hpp"
#include "stream/pacer.hpp"
#include "stream/packet_feed.hpp"

namespace headrace::detail {
namespace {

/// The datagrams to one port of a capture, one at a time.
class Capture {
 public:
  Capture(Engine& engine, const std::string& path, std::optional<std::uint16_t> port)
      : queue_(net::open_rx_queue(engine, open_device("cpu"), path, {.port = port})) {}

  /// Null at the end, or until the engine wakes.
  const net::Packet* front() noexcept {
    if (next_ == size_ && !ended()) {
      for (const net::Packet& packet : std::span{batch_}.first(size_)) {
        queue_->release({&packet.token, 1});
      }
      const net::Received received = queue_->receive(batch_);
      status_ = received.status;
      size_ = received.count;
      next_ = 0;
    }
    return next_ < size_ ? &batch_[next_] : nullptr;
  }

  void pop() noexcept { ++next_; }
  bool ended() const noexcept { return status_ != Status::ok && status_ != Status::again; }
  bool failed() const noexcept { return status_ == Status::io_failed; }
  net::RxReport report() const { return queue_->report(); }

 private:
  std::unique_ptr<net::RxQueue> queue_;
  // Small, since reading it delays the packet that is due.
  std::array<net::Packet, 16> batch_;
  std::size_t size_ = 0;
  std::size_t next_ = 0;
  Status status_ = Status::ok;
};

[[noreturn]] void refuse_empty(const Capture& capture) {
  const net::RxReport report = capture.report();
  throw SetupError(capture.failed() ? report.failure : "nothing to replay: " + report.hint);
}

/// Transports size their buffers by it, and some cannot take the longest that a datagram may have.
std::size_t find_longest_payload(const std::string& path, const ReplayOptions& options) {
  std::error_code ignored;
  if (path == "-" || !std::filesystem::is_regular_file(path, ignored)) return net::max_udp4_bytes;
  Engine engine;
  Capture capture{engine, path, options.port};
  std::size_t longest_bytes = 1;
  std::uint64_t count = 0;
  while (!capture.ended() && count != options.count) {
    if (const net::Packet* const packet = capture.front()) {
      longest_bytes = std::max(longest_bytes, packet->head.size());
      capture.pop();
      ++count;
    }
  }
  if (count == 0) refuse_empty(capture);
  return longest_bytes;
}

class ReplayFeed final : public PacketFeed {
 public:
  ReplayFeed(Engine& engine, std::string path, const ReplayOptions& options)
      : path_(std::move(path)),
        paces_bytes_(options.gbps.has_value()),
        timetable_(options.speed.value_or(1), options.max_pause),
        max_pause_(options.max_pause),
        left_(options.count.value_or(std::numeric_limits<std::uint64_t>::max())),
        capture_(engine, path_, options.port) {
    if (options.gbps) pacer_ = Pacer::at_gbps(*options.gbps, 1);
    if (options.packets_per_second)
      pacer_ = Pacer::at_packets_per_second(*options.packets_per_second);
    max_bytes_ = options.max_payload_bytes ? *options.max_payload_bytes
                                           : find_longest_payload(path_, options);
  }

  net::TxOptions tx_options() const noexcept override { return {.packet_bytes = max_bytes_}; }

  bool reads(const std::string& destination) const override {
    std::error_code ignored;
    return std::filesystem::equivalent(path_ == "-" ? "/dev/stdin" : path_,
                                       destination == "-" ? "/dev/stdout" : destination, ignored);
  }

  Turn next_turn() override {
    if (!load() && !done())
      return {skipping_ ? Clock::time_point::min() : Clock::time_point::max()};
    if (capture_.ended() && packets_ + too_long_ == 0) refuse_empty(capture_);
    if (pacer_) return {pacer_->next_burst()};
    return done() ? Turn{} : Turn{timetable_.due()};
  }

  Filled fill(std::span<net::Frame> frames, Clock::time_point now) override {
    const std::size_t burst_units = pacer_ ? pacer_->burst_units(gib) : 0;
    std::size_t count = 0;
    std::size_t units = 0;
    for (; count < frames.size() && load(); ++count) {
      const net::Segment payload = next_->head;
      const std::size_t more_units = paces_bytes_ ? payload.size() : 1;
      if (pacer_ ? count != 0 && units + more_units > burst_units : timetable_.due() > now) break;
      if (!pacer_) timetable_.mark_sent(now);
      units += more_units;
      frames[count] = frames[count].first(payload.size());
      std::ranges::copy(payload, frames[count].begin());
      bytes_ += payload.size();
      ++packets_;
      pop();
    }
    if (pacer_ && count != 0) pacer_->add_burst(units, now);
    return {count};
  }

  void cut_short() noexcept override {
    left_ = 0;
    pacer_.reset();
  }

  bool done() const noexcept override { return left_ == 0 || capture_.ended(); }

  void finish() const override {
    if (capture_.failed()) throw Error(capture_.report().failure);
  }

  SenderStats stats() const noexcept override { return {.dropped = too_long_}; }

  double mean_payload_bytes() const noexcept override {
    return static_cast<double>(bytes_) / static_cast<double>(std::max<std::uint64_t>(packets_, 1));
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> list = capture_.report().warnings;
    if (too_long_ != 0) {
      list.push_back(
          fmt::format("payloads of more than {} bytes were left out, and count as dropped; raise "
                      "--max-payload-bytes",
                      max_bytes_));
    }
    if (timetable_.went_back()) {
      list.emplace_back(
          "the capture's time stamps go backwards, and such packets were sent with no pause; sort "
          "it with `reordercap`, or give --rate");
    }
    if (timetable_.jumped()) {
      list.push_back(fmt::format(
          "the capture's time stamps jump, and such pauses were cut to {} s; raise --max-pause to "
          "keep them",
          max_pause_.count()));
    }
    return list;
  }

 private:
  /// Whether `next_` is a packet to send. Skips at most one, so that a caller's work is bounded.
  bool load() noexcept {
    skipping_ = false;
    if (left_ == 0) return false;
    if (next_ != nullptr) return true;
    next_ = capture_.front();
    if (next_ == nullptr) return false;
    skipping_ = next_->head.size() > max_bytes_;
    if (skipping_) {
      ++too_long_;
      pop();
    } else if (!pacer_) {
      timetable_.advance(next_->arrival);
    }
    return !skipping_;
  }

  void pop() noexcept {
    capture_.pop();
    next_ = nullptr;
    --left_;
  }

  std::string path_;
  std::optional<Pacer> pacer_;  // In place of the timetable.
  bool paces_bytes_;
  Timetable timetable_;
  Pacer::Seconds max_pause_;
  std::uint64_t left_;
  Capture capture_;
  std::size_t max_bytes_ = 0;

  const net::Packet* next_ = nullptr;
  bool skipping_ = false;
  std::uint64_t packets_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t too_long_ = 0;
};

}  // namespace

std::unique_ptr<PacketFeed> open_replay_feed(Engine& engine, const std::string& path,
                                             const ReplayOptions& options) {
  if (!net::Uri{path}.scheme().empty()) {
    throw SetupError(
        fmt::format("cannot replay {}: it is a URI; give a capture's path", quote(path)));
  }
  if (options.count == 0U) throw SetupError("cannot replay 0 packets; give a count of at least 1");
  const std::array timings{options.speed.has_value(), options.gbps.has_value(),
                           options.packets_per_second.has_value()};
  if (std::ranges::count(timings, true) > 1) {
    throw SetupError("cannot replay with two timings; give a speed or one rate");
  }
  return std::make_unique<ReplayFeed>(engine, path, options);
}

}  // namespace headrace::detail
