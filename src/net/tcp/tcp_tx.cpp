#include <fmt/format.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>

#include "core/arithmetic.hpp"
#include "net/batch_tx.hpp"
#include "net/tcp/connection.hpp"
#include "net/transports.hpp"

namespace headrace::net {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t batch_bytes = 256 * detail::kib;
constexpr auto peer_check_period = 250ms;
// No event says that the last byte has been acknowledged.
constexpr auto acknowledgement_check_period = 1ms;

int queued_bytes(int socket, unsigned long request) noexcept {
  int bytes = 0;
  return ::ioctl(socket, request, &bytes) == 0 ? bytes : 0;
}

/// Keepalive covers only a connection with nothing to send, and TCP_USER_TIMEOUT would also end one
/// whose receiver is merely slow. Such a receiver answers the kernel's probes, however rare.
bool has_vanished(int socket, std::chrono::milliseconds timeout) noexcept {
  tcp_info info{};
  socklen_t size_bytes = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size_bytes) != 0) return false;
  constexpr std::uint32_t answer_ms = 1000;
  const bool data_unanswered = info.tcpi_unacked != 0 && info.tcpi_last_data_sent >= answer_ms &&
                               info.tcpi_last_data_sent <= info.tcpi_last_ack_recv;
  return info.tcpi_last_ack_recv >= timeout.count() && (data_unanswered || info.tcpi_probes >= 2);
}

class TcpTx final : public BatchTx {
 public:
  TcpTx(Engine& engine, const tcp::Route& route, std::size_t packet_bytes)
      : BatchTx(engine, std::max<std::size_t>(batch_bytes / packet_bytes, 1), packet_bytes, 0),
        route_(route),
        packet_bytes_(packet_bytes),
        socket_(tcp::connect(route)) {}
  TcpTx(const TcpTx&) = delete;
  TcpTx& operator=(const TcpTx&) = delete;
  ~TcpTx() override { close(); }

  /// Also waits for the peer's machine to have every byte, which then outlasts this process.
  Status flush() noexcept override {
    flushing_ = false;
    if (const Status status = BatchTx::flush(); status != Status::ok) return status;
    if (queued_bytes(descriptor(), SIOCOUTQ) == 0) return Status::ok;
    error_ = tcp::socket_option(descriptor(), SO_ERROR);
    flushing_ = error_ == 0;
    return flushing_ ? Status::again : Status::io_failed;
  }

  std::uint64_t sent() const noexcept override {
    return staged_ - detail::divide_up(unsent_.size(), packet_bytes_);
  }

  TxReport report() const override {
    if (error_ == 0) return {};
    return {.failure = fmt::format("cannot send to {}: {}", route_.text(),
                                   tcp::explain_loss(error_, route_))};
  }

 private:
  int descriptor() const noexcept override { return socket_.get(); }

  /// The frames lie end to end. One that was cut is padded, since only its size marks its end.
  void stage(std::span<const Frame> frames) noexcept override {
    if (frames.empty()) return;
    for (const Frame frame : frames) {
      std::fill(frame.data() + frame.size(), frame.data() + packet_bytes_, std::byte{0});
    }
    unsent_ = {frames.front().data(), frames.size() * packet_bytes_};
    staged_ += frames.size();
    flushing_ = false;
  }

  Status push() noexcept override {
    if (const Clock::time_point now = Clock::now(); now >= next_peer_check_) {
      next_peer_check_ = now + peer_check_period;
      if (error_ == 0 && has_vanished(descriptor(), route_.timeout)) error_ = ETIMEDOUT;
    }
    if (error_ == 0 && !unsent_.empty()) {
      const ssize_t bytes = ::send(descriptor(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
      if (bytes >= 0) {
        unsent_ = unsent_.subspan(bytes);
      } else if (errno != EAGAIN && errno != EINTR) {
        error_ = errno;
      }
    }
    if (error_ != 0) return Status::io_failed;
    return unsent_.empty() ? Status::ok : Status::again;
  }

  Clock::time_point prepare_to_sleep() noexcept override {
    if (flushing_) return Clock::now() + acknowledgement_check_period;
    if (unsent_.empty() || error_ != 0) return never;
    return std::min(BatchTx::prepare_to_sleep(), next_peer_check_);
  }

  void prepare_to_start() override {
    if (error_ != 0) throw SetupError(report().failure);
    socket_ = tcp::connect(route_);
  }

  /// The stream may have ended inside a frame, so it cannot go on.
  void halt() noexcept override {
    BatchTx::halt();
    staged_ = sent();
    unsent_ = {};
    flushing_ = false;
    close();
  }

  /// Closing with anything unread would be a reset, not the stream's end.
  void close() noexcept {
    std::array<std::byte, 4096> ignored;
    for (ssize_t unread = queued_bytes(descriptor(), SIOCINQ); unread > 0;) {
      const ssize_t bytes = ::recv(descriptor(), ignored.data(), ignored.size(), 0);
      unread = bytes > 0 ? unread - bytes : 0;
    }
    socket_ = {};
  }

  tcp::Route route_;
  std::size_t packet_bytes_;
  detail::Descriptor socket_;
  std::span<const std::byte> unsent_;
  std::uint64_t staged_ = 0;
  Clock::time_point next_peer_check_;
  bool flushing_ = false;
  int error_ = 0;
};

}  // namespace

std::unique_ptr<TxQueue> open_tcp_tx(Engine& engine, Uri& uri, const TxOptions& options) {
  const tcp::Route route{uri};
  uri.refuse_unknown();
  return std::make_unique<TcpTx>(engine, route, options.packet_bytes);
}

}  // namespace headrace::net
