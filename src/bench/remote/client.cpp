#include "bench/remote/client.hpp"

#include <fmt/format.h>

#include "bench/remote_memory.hpp"
#include "core/quiet_thread.hpp"
#include "headrace/core/export.hpp"
#include "net/tcp/connection.hpp"

namespace headrace::bench {
namespace remote {
namespace {

using namespace std::chrono_literals;

constexpr auto answer_timeout = 30s;
constexpr auto closing_timeout = 2s;

net::SocketAddress address_of(const Companion& companion) {
  const net::Uri named{"tcp://" + companion.address};
  net::SocketAddress address = net::resolve_host(named, companion.address);
  address.set_port(companion.port);
  return address;
}

detail::Descriptor connect(const net::SocketAddress& address) {
  net::Uri uri{fmt::format("tcp://{}?timeout=10", address.text())};
  const net::tcp::Route route{uri};
  try {
    return net::tcp::connect(route);
  } catch (const SetupError&) {
    throw SetupError(fmt::format(
        "no companion answers at {0}; start one on that machine with `headrace companion --listen "
        "{0}`, and check that no firewall is in the way",
        address.text()));
  }
}

class BorrowedMemory final : public RemoteMemory {
 public:
  explicit BorrowedMemory(const Point& point)
      : device_(point.device), client_(point.options.companion.value()) {}

  Region allocate(std::size_t size_bytes) override { return client_.borrow(size_bytes, device_); }

 private:
  Device device_;
  Client client_;
};

}  // namespace

class Client::RemotePeer final : public Peer {
 public:
  RemotePeer(Client& client, Message opened) : client_(client), number_(opened.number()) {
    port = static_cast<std::uint16_t>(opened.number());
    opened.read(memory);
  }

  void check() const override {
    if (client_.failed_) throw Error(client_.failure_);
  }

  PeerReport finish(std::uint64_t sent) override {
    Message answer = client_.ask(Message{Kind::finish}.put(number_).put(sent));
    PeerReport report{.count = answer.number(),
                      .span = std::chrono::nanoseconds{answer.number() % (std::uint64_t{1} << 62)}};
    for (std::uint64_t left = answer.number(); left != 0; --left) {
      report.digests.push_back(answer.number());
    }
    return report;
  }

 private:
  Client& client_;
  std::uint64_t number_;
};

Client::Client(const Companion& companion)
    : far_(address_of(companion)),
      channel_(connect(far_)),
      near_(net::tcp::own_address(channel_.descriptor())) {
  try {
    exchange(Message{Kind::hello}.put(companion.device));
  } catch (const Error& error) {
    throw SetupError(error.what());
  }
  pinger_ = detail::start_quiet_thread([this] { keep_alive(); });
}

// The companion closes its end once it has freed everything, so the next session finds it free.
Client::~Client() {
  {
    const std::scoped_lock lock{mutex_};
    closing_ = true;
  }
  closed_.notify_one();
  pinger_.join();
  ::shutdown(channel_.descriptor(), SHUT_WR);
  try {
    channel_.receive(Clock::now() + closing_timeout);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nothing more is wanted of it.
  }
}

void Client::keep_alive() noexcept {
  std::unique_lock lock{mutex_};
  try {
    while (!closed_.wait_for(lock, ping_period, [this] { return closing_; })) {
      exchange(Message{Kind::ping});
    }
  } catch (const std::exception& error) {
    if (failed_) return;
    failure_ = error.what();
    failed_ = true;
  }
}

Message Client::ask(const Message& request) {
  const std::scoped_lock lock{mutex_};
  return exchange(request);
}

Message Client::exchange(const Message& request) {
  if (failed_) throw Error(failure_);
  std::string words;
  Kind kind = Kind::failed;
  try {
    const Clock::time_point deadline = Clock::now() + answer_timeout;
    channel_.send(request, deadline);
    std::optional<Message> answer = channel_.receive(deadline);
    if (!answer) throw Error("it closed the connection");
    kind = answer->kind();
    if (kind == Kind::done) return std::move(*answer);
    words = answer->text();
  } catch (const Error& error) {
    failure_ = fmt::format(
        "cannot talk to a companion at {}: {}; see its messages, and run the same release there",
        far_.text(), error.what());
    failed_ = true;
    throw Error(failure_);
  }
  const std::string said = fmt::format("the companion at {} says: {}", far_.text(), words);
  if (kind == Kind::refused) throw SetupError(said);
  throw Error(said);
}

Region Client::borrow(std::size_t size_bytes, const Device& device) {
  ExportDescriptor descriptor{};
  ask(Message{Kind::lend}.put(size_bytes)).read(descriptor);
  try {
    return import_region(descriptor, device, Access::read_write);
  } catch (const ImportError& error) {
    throw SetupError(fmt::format(
        "cannot map the companion's memory ({}); run it as this user, on this machine and in this "
        "network namespace",
        to_string(error.status())));
  }
}

std::unique_ptr<Peer> Client::start_peer(std::string_view transport, std::uint64_t place,
                                         const PeerSpec& spec) {
  Message request{Kind::open};
  request.put(static_cast<std::uint64_t>(spec.kind)).put(transport).put(place);
  return std::make_unique<RemotePeer>(*this, ask(request.put(spec.packet_bytes).put(spec.slots)));
}

}  // namespace remote

std::unique_ptr<RemoteMemory> connect_remote_memory(const Point& point) {
  return std::make_unique<remote::BorrowedMemory>(point);
}

}  // namespace headrace::bench
