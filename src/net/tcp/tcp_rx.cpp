#include <fmt/format.h>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "net/coalescer.hpp"
#include "net/tcp/connection.hpp"
#include "net/tcp/frame_reader.hpp"
#include "net/transports.hpp"

namespace headrace::net {
namespace {

constexpr std::size_t max_frame_bytes = 256 * detail::mib;
// What the kernel lets a busy connection's buffer grow to, at least.
constexpr std::size_t usual_buffer_bytes = 4 * detail::mib;

class TcpRx final : public RxQueue {
 public:
  struct Setup {
    tcp::Route route;
    std::size_t frame_bytes;
    bool connects;
    bool coalesce;
  };

  TcpRx(Engine& engine, const Device& device, std::size_t pool_bytes, const Setup& setup)
      : RxQueue(engine),
        setup_(setup),
        reader_(device, pool_bytes, setup.frame_bytes),
        coalescer_(setup.coalesce ? usual_buffer_bytes : 0) {
    open();
  }

  Received receive(std::span<Packet> packets) noexcept override {
    awaited_ = false;
    if (state() != ContextState::running) return {Status::not_running};
    if (listener_) accept();
    if (ending_ != Status::ok) return {ending_};
    const Received received = listener_ || coalescer_.napping()
                                  ? Received{Status::again}
                                  : reader_.read(socket_.get(), packets, model_);
    if (received.status == Status::end_of_stream || received.status == Status::io_failed) {
      end(received.status == Status::io_failed ? errno : 0);
      return {ending_};
    }
    awaited_ = received.status == Status::again;
    if (received.status == Status::ok) coalescer_.count(received.count, reader_.caught_up());
    frames_ += received.count;
    return received;
  }

  void release(std::span<const PacketToken> tokens) noexcept override {
    reader_.ring().release(tokens);
  }
  const Region& pool() const noexcept override { return reader_.pool(); }
  bool chains() const noexcept override { return false; }
  bool live() const noexcept override { return true; }

  std::size_t max_backlog_bytes() const noexcept override {
    // The receiver counts a frame as 16 bytes at least.
    const std::size_t scale = detail::divide_up(16, setup_.frame_bytes);
    return scale * (tcp::socket_option(socket_.get(), SO_RCVBUF) + reader_.max_pending_bytes());
  }

  RxReport report() const override {
    RxReport report{.source = "tcp://" + address_.text() + (setup_.connects ? "?connect=on" : ""),
                    .figures = {{"port", address_.port()},
                                {"frame_bytes", setup_.frame_bytes},
                                {"unfinished_bytes", unfinished_bytes_}},
                    .hint = explain_silence()};
    if (ending_ == Status::io_failed) {
      report.failure = fmt::format("cannot receive from {} after {} whole frames: {}",
                                   report.source, frames_, explain_failure());
    }
    return report;
  }

 private:
  void open() {
    peer_.reset();
    if (setup_.connects) {
      socket_ = tcp::connect(setup_.route);
      meet(address_ = setup_.route.address);
    } else {
      listener_ = tcp::listen(setup_.route);
      address_ = tcp::own_address(listener_.get());
    }
    ending_ = Status::ok;
    frames_ = unfinished_bytes_ = 0;
  }

  /// The listener goes with the first connection, so that a second sender is refused at once.
  void accept() noexcept {
    SocketAddress peer{};
    socket_ = tcp::accept(listener_.get(), setup_.route, peer);
    if (socket_) {
      listener_ = {};
      meet(peer);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
      end(errno);
    }
  }

  void meet(const SocketAddress& peer) noexcept {
    peer_ = peer;
    model_ = {.wire_bytes = static_cast<std::uint32_t>(setup_.frame_bytes),
              .sender = peer.endpoint(),
              .destination = tcp::own_address(socket_.get()).endpoint()};
  }

  void end(int error) noexcept {
    error_ = error;
    unfinished_bytes_ = reader_.pending_bytes();
    ending_ = error == 0 && unfinished_bytes_ == 0 ? Status::end_of_stream : Status::io_failed;
    halt();
  }

  std::string explain_silence() const {
    if (!peer_) {
      return "nothing connected; check the sender's address and the firewall (`sudo nft list "
             "ruleset`), or if the sender is a server, write tcp://ITS_HOST:PORT?connect=on";
    }
    return fmt::format(
        "{} connected but sent no whole frame of {} bytes; check whether it waits for a command, "
        "and the layout's [frame] bytes",
        peer_->text(), setup_.frame_bytes);
  }

  std::string explain_failure() const {
    if (!peer_) return detail::error_text(error_) + "; check the limits in `ulimit -a`";
    if (error_ != 0) return tcp::explain_loss(error_, setup_.route);
    return fmt::format(
        "the other end closed {} bytes into a frame of {}; see why it stopped, or set the layout's "
        "[frame] bytes to the size that it sends",
        unfinished_bytes_, setup_.frame_bytes);
  }

  std::size_t progress() override { return 0; }

  Clock::time_point prepare_to_sleep() noexcept override {
    if (!awaited_) return never;
    if (coalescer_.napping()) return coalescer_.nap_end();
    return wake_when_readable(listener_ ? listener_.get() : socket_.get());
  }

  void prepare_to_start() override { open(); }

  void halt() noexcept override {
    listener_ = {};
    socket_ = {};
    reader_.reset();
    awaited_ = false;
  }

  Setup setup_;
  tcp::FrameReader reader_;
  Coalescer coalescer_;
  detail::Descriptor listener_;
  detail::Descriptor socket_;
  SocketAddress address_{};  // With the port that was picked.
  std::optional<SocketAddress> peer_;
  Packet model_;
  bool awaited_ = false;
  std::uint64_t frames_ = 0;
  Status ending_ = Status::ok;
  int error_ = 0;
  std::size_t unfinished_bytes_ = 0;
};

}  // namespace

std::unique_ptr<RxQueue> open_tcp_rx(Engine& engine, const Device& device, Uri& uri,
                                     const RxOptions& options) {
  const TcpRx::Setup setup{.route = tcp::Route{uri},
                           .frame_bytes = options.frame_bytes.value_or(options.packet_bytes),
                           .connects = uri.take_switch("connect").value_or(false),
                           .coalesce = uri.take_switch("coalesce").value_or(true)};
  uri.refuse_unknown();
  if (setup.frame_bytes == 0 || setup.frame_bytes > max_frame_bytes) {
    throw SetupError(
        fmt::format("cannot cut {} into frames of {} bytes; set frame_bytes to 1 B to {}",
                    setup.route.text(), setup.frame_bytes, detail::format_size(max_frame_bytes)));
  }
  return std::make_unique<TcpRx>(engine, device, options.pool_bytes, setup);
}

}  // namespace headrace::net
