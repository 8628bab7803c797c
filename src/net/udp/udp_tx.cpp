#include <fmt/format.h>
#include <netinet/udp.h>

#include <algorithm>
#include <vector>

#include "core/arithmetic.hpp"
#include "net/batch_tx.hpp"
#include "net/transports.hpp"
#include "net/udp/socket.hpp"

namespace headrace::net {
namespace {

// What every kernel with UDP_SEGMENT takes in one message.
constexpr std::size_t max_segments = 64;
constexpr std::size_t max_batch_frames = 256;
constexpr std::size_t max_batch_bytes = 256 * detail::kib;
// An ICMP error fails one later call, so only an error that keeps coming is the call's own.
constexpr unsigned max_errors_in_a_row = 16;

/// How many packets go in a message. Some user-space kernels accept the option and ignore it, which
/// would join packets into one datagram, so it is read back.
std::size_t enable_segmentation(const UdpSocket& socket, std::size_t packet_bytes) noexcept {
  const std::size_t segments = std::min(max_udp4_bytes / packet_bytes, max_segments);
  const auto size = static_cast<int>(packet_bytes);
  const bool enabled = segments > 1 && socket.set_option(SOL_UDP, UDP_SEGMENT, size) &&
                       socket.option(SOL_UDP, UDP_SEGMENT) == size;
  return enabled ? segments : 1;
}

/// Whole messages, so that a receiver sees aggregates of one size.
std::size_t batch_frames(std::size_t packet_bytes, std::size_t segments) noexcept {
  return detail::round_down(std::min(max_batch_bytes / packet_bytes, max_batch_frames), segments);
}

class UdpTx final : public BatchTx {
 public:
  UdpTx(Engine& engine, UdpSocket socket, std::size_t packet_bytes, std::size_t segments)
      : BatchTx(engine, batch_frames(packet_bytes, segments), packet_bytes, 0),
        socket_(std::move(socket)),
        packet_bytes_(packet_bytes),
        segments_(segments),
        frames_(batch_frames(packet_bytes, segments)),
        parts_(frames_.size()),
        headers_(frames_.size()) {
    for (std::size_t message = 0; message < headers_.size(); ++message) {
      headers_[message].msg_hdr = {.msg_iov = &parts_[message], .msg_iovlen = 1};
    }
  }

  std::uint64_t sent() const noexcept override { return sent_; }

  TxReport report() const override {
    // `sendmmsg()` hides an error that follows a success, and the last packet's meets no call.
    refused_ = refused_ || socket_.option(SOL_SOCKET, SO_ERROR) == ECONNREFUSED;
    TxReport report;
    const std::string address = socket_.address().text();
    if (refused_) {
      report.warnings.push_back(fmt::format(
          "nothing was listening at udp://{} for some of the packets; start the receiver first",
          address));
    }
    if (error_ != 0) {
      report.failure = fmt::format(
          "cannot send to udp://{}: {}; check the route (`ip route`) and the firewall (`sudo nft "
          "list ruleset`)",
          address, detail::error_text(error_));
    }
    return report;
  }

 private:
  int descriptor() const noexcept override { return socket_.descriptor(); }

  void stage(std::span<const Frame> frames) noexcept override {
    std::ranges::copy(frames, frames_.begin());
    unsent_ = std::span{frames_}.first(frames.size());
  }

  Status push() noexcept override {
    for (unsigned errors = 0; !unsent_.empty();) {
      const int count = ::sendmmsg(descriptor(), headers_.data(), make_messages(), MSG_DONTWAIT);
      if (count >= 0) {
        for (const iovec& part : std::span{parts_}.first(count)) mark_sent(part);
        errors = 0;
      } else if (errno == EAGAIN || errno == EINTR || errno == ENOBUFS) {
        return Status::again;
      } else if (errno == ECONNREFUSED) {
        refused_ = true;
      } else if (segments_ > 1 && (errno == EINVAL || errno == EMSGSIZE || errno == EIO)) {
        // A packet is larger than the route's MTU, or the interface cannot do its checksums.
        segments_ = 1;
        socket_.set_option(SOL_UDP, UDP_SEGMENT, 0);
      } else if (++errors == max_errors_in_a_row) {
        error_ = errno;
        return Status::io_failed;
      }
    }
    return Status::ok;
  }

  /// The kernel cuts a message into whole packets and at most one shorter, which cannot be empty.
  unsigned make_messages() noexcept {
    unsigned messages = 0;
    for (std::size_t first = 0, end = 0; first < unsent_.size(); first = end) {
      const std::size_t limit = std::min(first + segments_, unsent_.size());
      std::size_t bytes = 0;
      do {
        bytes += unsent_[end++].size();
      } while (end < limit && unsent_[end - 1].size() == packet_bytes_ && !unsent_[end].empty());
      parts_[messages++] = {unsent_[first].data(), bytes};
    }
    return messages;
  }

  void mark_sent(const iovec& message) noexcept {
    const auto packets =
        std::max<std::size_t>(detail::divide_up(message.iov_len, packet_bytes_), 1);
    unsent_ = unsent_.subspan(packets);
    sent_ += packets;
  }

  UdpSocket socket_;
  std::size_t packet_bytes_;
  std::size_t segments_;
  std::vector<Frame> frames_;
  std::vector<iovec> parts_;
  std::vector<mmsghdr> headers_;
  std::span<const Frame> unsent_;
  std::uint64_t sent_ = 0;
  mutable bool refused_ = false;
  int error_ = 0;
};

void set_ttl(const UdpSocket& socket, std::uint64_t ttl) {
  const bool group = socket.address().is_multicast();
  const int v4_name = group ? IP_MULTICAST_TTL : IP_TTL;
  const int v6_name = group ? IPV6_MULTICAST_HOPS : IPV6_UNICAST_HOPS;
  const auto value = static_cast<int>(ttl);
  if (ttl < 1 || ttl > 255 ||
      !(socket.address().is_v6() ? socket.set_option(IPPROTO_IPV6, v6_name, value)
                                 : socket.set_option(IPPROTO_IP, v4_name, value))) {
    throw SetupError(fmt::format("cannot send with a ttl of {}; give 1 to 255", ttl));
  }
}

void set_group_interface(const UdpSocket& socket, unsigned interface) {
  const ip_mreqn request{.imr_ifindex = static_cast<int>(interface)};
  if (!(socket.address().is_v6()
            ? socket.set_option(IPPROTO_IPV6, IPV6_MULTICAST_IF, request.imr_ifindex)
            : ::setsockopt(socket.descriptor(), IPPROTO_IP, IP_MULTICAST_IF, &request,
                           sizeof request) == 0)) {
    const std::string why = detail::error_text();
    throw SetupError(fmt::format("cannot send to udp://{} on that interface: {}; check `ip link`",
                                 socket.address().text(), why));
  }
}

}  // namespace

std::unique_ptr<TxQueue> open_udp_tx(Engine& engine, Uri& uri, const TxOptions& options) {
  SocketAddress address = resolve(uri);
  const bool offload = uri.take_switch("offload").value_or(true);
  const auto local = take_local(uri);
  const auto ttl = uri.take_count("ttl");
  const unsigned interface = take_group_interface(uri, address);
  uri.refuse_unknown();
  const std::size_t max_bytes = address.is_v6() ? max_udp6_bytes : max_udp4_bytes;
  if (options.packet_bytes > max_bytes) {
    throw SetupError(fmt::format(
        "cannot send {}-byte packets to udp://{}: a datagram holds at most {}; make them smaller",
        options.packet_bytes, address.text(), max_bytes));
  }
  UdpSocket socket{address};
  if (ttl) set_ttl(socket, *ttl);
  if (address.is_multicast() && interface != 0) set_group_interface(socket, interface);
  if (local) bind_local(socket.descriptor(), *local, address);
  socket.connect();
  const std::size_t segments = offload ? enable_segmentation(socket, options.packet_bytes) : 1;
  return std::make_unique<UdpTx>(engine, std::move(socket), options.packet_bytes, segments);
}

}  // namespace headrace::net
