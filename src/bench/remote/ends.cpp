#include "bench/remote/ends.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "bench/remote/loop.hpp"
#include "bench/remote/pattern.hpp"
#include "core/range.hpp"
#include "headrace/tasks/comch.hpp"
#include "net/uri.hpp"

namespace headrace::bench::remote {
namespace {

using namespace std::chrono_literals;

class QueueInlet final : public Inlet {
 public:
  QueueInlet(Engine& engine, const net::Uri& uri, std::size_t packet_bytes)
      : queue_(net::open_rx_queue(
            engine, open_device("cpu"), uri.text(),
            {.packet_bytes = packet_bytes,
             .writer =
                 uri.scheme() == "mem" ? std::make_shared<Pattern>(packet_bytes) : nullptr})) {}

  std::span<const net::Packet> take(std::size_t most) override {
    if (held_ != 0) queue_->release(std::span{tokens_}.first(held_));
    const auto [status, count] = queue_->receive(std::span{packets_}.first(most));
    held_ = count;
    if (status == Status::io_failed) throw Error(queue_->report().failure);
    ended_ = status == Status::end_of_stream;
    for (std::size_t at = 0; at < count; ++at) tokens_[at] = packets_[at].token;
    return std::span{packets_}.first(count);
  }

  bool ended() const noexcept override { return ended_; }
  std::uint64_t drops() const noexcept override { return queue_->drops(); }
  net::RxReport report() const override { return queue_->report(); }

 private:
  std::unique_ptr<net::RxQueue> queue_;
  std::array<net::Packet, max_burst> packets_;
  std::array<net::PacketToken, max_burst> tokens_{};
  std::size_t held_ = 0;
  bool ended_ = false;
};

class QueueOutlet final : public Outlet {
 public:
  QueueOutlet(Engine& engine, const net::Uri& uri, std::size_t packet_bytes)
      : queue_(net::open_tx_queue(engine, uri.text(), {.packet_bytes = packet_bytes})) {}

  std::span<net::Frame> acquire(std::size_t most) override {
    const auto [status, count] = queue_->acquire(std::span{frames_}.first(most));
    check(status);
    return std::span{frames_}.first(count);
  }
  void send(std::span<const net::Frame> frames) override { queue_->send(frames); }
  bool flush() override { return check(queue_->flush()) == Status::ok; }
  std::uint64_t close() override {
    queue_->stop();
    return queue_->sent();
  }

 private:
  Status check(Status status) const {
    if (status == Status::io_failed) throw Error(queue_->report().failure);
    return status;
  }

  std::unique_ptr<net::TxQueue> queue_;
  std::array<net::Frame, max_burst> frames_;
};

/// Tasks of a message channel, each with a buffer of its own, used in turn.
template <typename Task>
struct MessageRing {
  static constexpr std::size_t size = comch::Config{}.depth;

  explicit MessageRing(std::size_t bytes)
      : message_bytes(bytes),
        memory(Region::allocate(size * bytes, open_device("cpu"), MemoryKind::host)) {}

  Task& task(std::uint64_t number) noexcept { return tasks[number % size]; }
  Buffer buffer(std::uint64_t number) const {
    return memory.buffer(number % size * message_bytes, message_bytes);
  }

  std::size_t message_bytes;
  Region memory;
  std::array<Task, size> tasks;
};

[[noreturn]] void fail(std::string_view action, const std::string& uri, Status status) {
  throw Error(fmt::format("cannot {} {}: a task ended as {}; see why the other end stopped", action,
                          uri, to_string(status)));
}

class ComchInlet final : public Inlet {
 public:
  ComchInlet(Engine& engine, const net::Uri& uri, std::size_t packet_bytes)
      : uri_(uri.text()),
        ring_(packet_bytes),
        server_(engine, open_device("cpu"), uri.authority(), {.max_clients = 1}) {
    server_.on_connect([this](const comch::Peer& peer) {
      if (!sender_) sender_ = peer.connection;
    });
  }

  std::span<const net::Packet> take(std::size_t most) override {
    for (; sender_ && posted_ < taken_ + ring_.size; ++posted_) {
      server_.submit(ring_.task(posted_) = comch::Receive{ring_.buffer(posted_), *sender_});
    }
    std::size_t count = 0;
    for (; count < most && taken_ < posted_ && ring_.task(taken_).done(); ++count, ++taken_) {
      const comch::Receive& task = ring_.task(taken_);
      if (task.status() == Status::peer_gone) {
        ended_ = count == 0;
        break;
      }
      if (task.status() != Status::ok) fail("receive from", uri_, task.status());
      packets_[count].head = {ring_.buffer(taken_).data(), task.message_bytes};
    }
    return std::span{packets_}.first(count);
  }

  bool ended() const noexcept override { return ended_; }
  net::RxReport report() const override { return {.source = uri_}; }

 private:
  std::string uri_;
  MessageRing<comch::Receive> ring_;
  std::array<net::Packet, max_burst> packets_;
  std::optional<comch::Connection> sender_;
  std::uint64_t posted_ = 0;
  std::uint64_t taken_ = 0;
  bool ended_ = false;
  comch::Server server_;
};

class ComchOutlet final : public Outlet {
 public:
  ComchOutlet(Engine& engine, const net::Uri& uri, std::size_t packet_bytes)
      : uri_(uri.text()),
        ring_(packet_bytes),
        client_(engine, open_device("cpu"), uri.authority()) {}

  std::span<net::Frame> acquire(std::size_t most) override {
    flush();
    if (client_.state() == ContextState::starting) return {};
    const std::size_t count = std::min(most, ring_.size - (submitted_ - sent_));
    for (std::size_t at = 0; at < count; ++at) {
      frames_[at] = {ring_.buffer(submitted_ + at).data(), ring_.message_bytes};
    }
    return std::span{frames_}.first(count);
  }

  void send(std::span<const net::Frame> frames) override {
    for (const net::Frame frame : frames) {
      client_.submit(ring_.task(submitted_) =
                         comch::Send{ring_.buffer(submitted_).slice(0, frame.size())});
      ++submitted_;
    }
  }

  bool flush() override {
    count_sent();
    if (sent_ == submitted_) return true;
    if (ring_.task(sent_).done()) fail("send to", uri_, ring_.task(sent_).status());
    return false;
  }

  std::uint64_t close() override {
    client_.stop();
    client_.engine().run_until([this] { return client_.in_flight() == 0; });
    count_sent();
    return sent_;
  }

 private:
  void count_sent() noexcept {
    while (sent_ < submitted_ && ring_.task(sent_).status() == Status::ok) ++sent_;
  }

  std::string uri_;
  MessageRing<comch::Send> ring_;
  std::array<net::Frame, max_burst> frames_;
  std::uint64_t submitted_ = 0;
  std::uint64_t sent_ = 0;
  comch::Client client_;
};

template <typename End, typename OnQueue, typename OnComch>
std::unique_ptr<End> open_end(Engine& engine, const std::string& text, std::size_t packet_bytes) {
  const net::Uri uri{text};
  if (uri.scheme() != "comch") return std::make_unique<OnQueue>(engine, uri, packet_bytes);
  uri.refuse_unknown();
  detail::require_range("a message's size", packet_bytes, 1, comch::max_message_bytes);
  return std::make_unique<OnComch>(engine, uri, packet_bytes);
}

}  // namespace

std::unique_ptr<Inlet> open_inlet(Engine& engine, const std::string& uri,
                                  std::size_t packet_bytes) {
  return open_end<Inlet, QueueInlet, ComchInlet>(engine, uri, packet_bytes);
}

std::unique_ptr<Outlet> open_outlet(Engine& engine, const std::string& uri,
                                    std::size_t packet_bytes) {
  return open_end<Outlet, QueueOutlet, ComchOutlet>(engine, uri, packet_bytes);
}

std::size_t gather(const net::Packet& packet, std::span<std::byte> to) noexcept {
  std::size_t bytes = 0;
  const auto append = [&](net::Segment segment) {
    if (bytes + segment.size() <= to.size()) std::ranges::copy(segment, to.data() + bytes);
    bytes += segment.size();
  };
  append(packet.head);
  std::ranges::for_each(packet.rest, append);
  return bytes;
}

void drain(Engine& engine, Inlet& inlet, const std::string& uri, std::uint64_t missing,
           const std::function<void(std::span<const net::Packet>)>& use) {
  constexpr Clock::duration longest = 5s;
  const Clock::duration patience = can_lose(net::Uri{uri}.scheme()) ? 200ms : longest;
  const Clock::time_point deadline = Clock::now() + 2 * longest;
  // Silence is judged only just after a look, so a stall of this thread loses nothing.
  for (Clock::time_point heard = Clock::now(); missing != 0;) {
    const Clock::time_point now = Clock::now();
    const bool busy = engine.poll() != 0;
    const std::span packets = inlet.take(max_burst);
    if (!packets.empty()) {
      use(packets);
      missing -= std::min<std::uint64_t>(missing, packets.size());
      heard = Clock::now();
    } else if (inlet.ended() || now > heard + patience) {
      return;
    } else if (!busy) {
      engine.wait(heard + patience);
    }
    if (now > deadline) return;
  }
}

}  // namespace headrace::bench::remote
