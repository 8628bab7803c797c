#include <fmt/format.h>
#include <netinet/udp.h>

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "net/coalescer.hpp"
#include "net/transports.hpp"
#include "net/udp/datagram_reader.hpp"

namespace headrace::net {
namespace {

constexpr std::size_t default_buffer_bytes = 64 * detail::mib;
// The kernel keeps twice the size in an int: one byte short of 1 GiB.
constexpr std::size_t max_buffer_bytes = std::numeric_limits<int>::max() / 2;

std::string explain_silence(const SocketAddress& address) {
  const std::string reach =
      address.is_wildcard()
          ? "that the sender uses this port and an address that `ip address` lists"
          : "that the sender uses this very address and port (0.0.0.0 or [::] listens on all)";
  return fmt::format(
      "check {}, and that its packets arrive (`sudo tcpdump -ni any udp port {}`); that no "
      "firewall drops them (`sudo nft list ruleset`); that rp_filter does not, as it may when the "
      "route back leaves by another interface (`sysctl -a -r '\\.rp_filter'`); and that they fit "
      "the MTU of every link (`ip link`, then `sudo ip link set IFACE mtu 9000`)",
      reach, address.port());
}

class UdpRx final : public RxQueue {
 public:
  struct Setup {
    UdpSocket socket;
    std::size_t asked_buffer_bytes;
    std::size_t granted_buffer_bytes;
    bool offload;
    bool coalesce;
  };

  UdpRx(Engine& engine, const Device& device, std::size_t pool_bytes, Setup setup)
      : RxQueue(engine),
        setup_(std::move(setup)),
        ring_(device, pool_bytes, DatagramReader::max_message_bytes),
        reader_(setup_.socket, ring_),
        coalescer_(setup_.coalesce ? setup_.granted_buffer_bytes : 0) {}

  Received receive(std::span<Packet> packets) noexcept override {
    awaited_ = false;
    if (state() != ContextState::running) return {Status::not_running};
    const Received received =
        coalescer_.napping() ? Received{Status::again} : reader_.read(packets);
    awaited_ = received.status == Status::again;
    if (received.status == Status::ok) coalescer_.count(received.count, reader_.caught_up());
    return received;
  }

  void release(std::span<const PacketToken> tokens) noexcept override { ring_.release(tokens); }
  const Region& pool() const noexcept override { return ring_.region(); }
  bool live() const noexcept override { return true; }

  std::uint64_t drops() const noexcept override {
    const std::uint32_t low_bits = setup_.socket.drops().value_or(reader_.drops_seen());
    return drops_ += low_bits - static_cast<std::uint32_t>(drops_);
  }

  // The kernel doubles the size that it grants, and takes one message more once that is reached.
  std::size_t max_backlog_bytes() const noexcept override {
    return 2 * setup_.granted_buffer_bytes + DatagramReader::max_message_bytes;
  }

  RxReport report() const override {
    const SocketAddress& address = setup_.socket.address();
    RxReport report{.source = "udp://" + address.text(),
                    .figures = {{"port", address.port()},
                                {"socket_buffer_bytes", setup_.granted_buffer_bytes},
                                {"offload", setup_.offload ? 1 : 0}},
                    .hint = explain_silence(address)};
    if (setup_.granted_buffer_bytes < setup_.asked_buffer_bytes) {
      report.warnings.push_back(
          fmt::format("the socket's buffer has {} of the {} asked for, so a burst may be dropped; "
                      "raise the limit with `sudo sysctl -w net.core.rmem_max={}`",
                      detail::format_size(setup_.granted_buffer_bytes),
                      detail::format_size(setup_.asked_buffer_bytes), setup_.asked_buffer_bytes));
    }
    if (reader_.error() != 0) {
      report.failure = fmt::format("cannot receive from {}: {}; check the interface with `ip link`",
                                   report.source, detail::error_text(reader_.error()));
    }
    return report;
  }

 private:
  std::size_t progress() override { return 0; }

  Clock::time_point prepare_to_sleep() noexcept override {
    if (!awaited_) return never;
    return coalescer_.napping() ? coalescer_.nap_end()
                                : wake_when_readable(setup_.socket.descriptor());
  }

  Setup setup_;
  PacketRing ring_;
  DatagramReader reader_;
  Coalescer coalescer_;
  bool awaited_ = false;
  mutable std::uint64_t drops_ = 0;  // Widens the kernel's 32 bits.
};

}  // namespace

std::unique_ptr<RxQueue> open_udp_rx(Engine& engine, const Device& device, Uri& uri,
                                     const RxOptions& options) {
  const std::uint64_t buffer_bytes = uri.take_size("buffer").value_or(default_buffer_bytes);
  const bool wants_offload = uri.take_switch("offload").value_or(true);
  const bool coalesce = uri.take_switch("coalesce").value_or(true);
  uri.refuse_unknown();
  if (buffer_bytes == 0 || buffer_bytes > detail::gib) {
    throw SetupError(fmt::format("a socket's buffer cannot have {}; give 1 B to 1 GiB",
                                 detail::format_size(buffer_bytes)));
  }

  UdpSocket socket{resolve(uri)};
  const std::size_t asked_bytes = std::min<std::size_t>(buffer_bytes, max_buffer_bytes);
  const std::size_t granted_bytes = socket.request_receive_buffer(asked_bytes);
  const bool offload = wants_offload && socket.set_option(SOL_UDP, UDP_GRO, 1);
  if (!socket.drops()) socket.set_option(SOL_SOCKET, SO_RXQ_OVFL, 1);
  socket.bind();
  return std::make_unique<UdpRx>(
      engine, device, options.pool_bytes,
      UdpRx::Setup{std::move(socket), asked_bytes, granted_bytes, offload, coalesce});
}

}  // namespace headrace::net
