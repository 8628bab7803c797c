#include "tasks/comch/socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <array>
#include <climits>

#include "core/text.hpp"
#include "core/unix_socket.hpp"

namespace headrace::comch {
namespace {

constexpr std::string_view name_prefix = "headrace/comch/";
static_assert(name_prefix.size() + max_name_bytes <= detail::max_unix_name_bytes);
static_assert(Chain::max_segments <= IOV_MAX);

std::string address_of(std::string_view name) {
  if (name.empty() || name.size() > max_name_bytes) {
    throw SetupError(fmt::format("cannot name a channel {}: that is {} bytes; give 1 to {}",
                                 detail::quote(name), name.size(), max_name_bytes));
  }
  return std::string{name_prefix}.append(name);
}

/// A packet has to fit the send buffer, whose default size the system may have lowered.
void make_room(int socket) noexcept {
  const int bytes = 2 * max_message_bytes;
  ::setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

[[noreturn]] void cannot_open() {
  throw SetupError(
      fmt::format("cannot open a channel's socket: {}; check `ulimit -n`", detail::error_text()));
}

/// A checked chain, as the kernel takes it.
class Pieces {
 public:
  explicit Pieces(const Chain& chain) noexcept {
    for (const Buffer& segment : chain.segments()) {
      pieces_[count_++] = {segment.data(), segment.size_bytes()};
    }
  }

  msghdr message() noexcept { return {.msg_iov = pieces_.data(), .msg_iovlen = count_}; }

 private:
  std::array<iovec, Chain::max_segments> pieces_;
  std::size_t count_ = 0;
};

template <typename Write>
Status send_by(Write write) noexcept {
  while (write() < 0) {
    if (errno == EAGAIN) return Status::again;
    if (errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN) return Status::peer_gone;
    if (errno != EINTR) return Status::io_failed;
  }
  return Status::ok;
}

// An empty packet and the end both read as 0 bytes, but only a packet has a sender's address.
//
// Two results come ahead of packets that are still there. ECONNRESET is given once if the peer left
// some of ours unread. And the kernel looks for the end after it finds no packet, so a peer may
// send and close in between: only a second end is final.
//
// No read has room for control messages, so the kernel closes any descriptor that a peer passes.
template <typename Read>
Packet receive_by(Read read) noexcept {
  for (int ends = 0; ends < 2;) {
    sockaddr sender;
    socklen_t sender_bytes = 0;  // Its size is all that is wanted.
    const ssize_t bytes = read(sender, sender_bytes);
    if (bytes > 0 || (bytes == 0 && sender_bytes > sizeof(sa_family_t))) {
      return {.size_bytes = static_cast<std::size_t>(bytes)};
    }
    if (bytes == 0) {
      ++ends;
    } else if (errno != ECONNRESET && errno != EINTR) {
      return {errno == EAGAIN ? Status::again : Status::io_failed};
    }
  }
  return {Status::peer_gone};
}

Packet receive_into(int socket, std::span<std::byte> to, int flags) noexcept {
  return receive_by([&](sockaddr& sender, socklen_t& sender_bytes) {
    return ::recvfrom(socket, to.data(), to.size(), flags | MSG_TRUNC, &sender, &sender_bytes);
  });
}

}  // namespace

detail::Descriptor listen_at(std::string_view name) {
  detail::Descriptor socket = detail::listen_unix(address_of(name));
  if (!socket) {
    if (errno == EMFILE || errno == ENFILE) cannot_open();
    const std::string why = errno == EADDRINUSE ? "the name is in use" : detail::error_text();
    throw SetupError(
        fmt::format("cannot serve the channel {}: {}; choose another name, or see who holds it "
                    "with `ss -xlp`",
                    detail::quote(name), why));
  }
  return socket;
}

detail::Descriptor connect_to(std::string_view name, bool allow_other_users) {
  const std::string address = address_of(name);
  const auto refuse = [&](const std::string& why) {
    throw SetupError(fmt::format("cannot connect to the channel {}: {}", detail::quote(name), why));
  };
  detail::Descriptor socket = detail::open_unix_socket();
  if (!socket) cannot_open();
  // The kernel picks an address, by which the server knows an empty message.
  const sockaddr any{.sa_family = AF_UNIX};
  if (::bind(socket.get(), &any, sizeof any.sa_family) != 0 ||
      !detail::connect_unix(socket.get(), address)) {
    if (errno == ECONNREFUSED) refuse("no server has that name; start the server first");
    if (errno == EAGAIN) refuse("too many clients wait for its server; try again later");
    refuse(detail::error_text() + "; check the system's security policy");
  }
  if (const uid_t user = peer_of(socket.get()).user; user != ::geteuid() && !allow_other_users) {
    refuse(fmt::format("its server is run by user {}; set allow_other_users to trust it", user));
  }
  make_room(socket.get());
  return socket;
}

detail::Descriptor accept_from(int listener) noexcept {
  detail::Descriptor socket = detail::accept_unix(listener);
  if (socket) make_room(socket.get());
  return socket;
}

Peer peer_of(int socket) noexcept {
  const ucred credentials = detail::peer_credentials(socket);
  return {.process = credentials.pid, .user = credentials.uid};
}

Status send_packet(int socket, std::span<const std::byte> from) noexcept {
  return send_by([&] { return ::send(socket, from.data(), from.size(), MSG_NOSIGNAL); });
}

Status send_packet(int socket, const Chain& from) noexcept {
  if (const auto segments = from.segments(); segments.size() == 1) {
    return send_packet(socket, std::span{segments[0].data(), segments[0].size_bytes()});
  }
  Pieces pieces{from};
  const msghdr message = pieces.message();
  return send_by([&] { return ::sendmsg(socket, &message, MSG_NOSIGNAL); });
}

Packet receive_packet(int socket, std::span<std::byte> to) noexcept {
  return receive_into(socket, to, 0);
}

Packet receive_packet(int socket, const Chain& to) noexcept {
  if (const auto segments = to.segments(); segments.size() == 1) {
    return receive_into(socket, {segments[0].data(), segments[0].size_bytes()}, 0);
  }
  Pieces pieces{to};
  return receive_by([&](sockaddr& sender, socklen_t& sender_bytes) {
    msghdr message = pieces.message();
    message.msg_name = &sender;
    const ssize_t bytes = ::recvmsg(socket, &message, MSG_TRUNC);
    sender_bytes = message.msg_namelen;
    return bytes;
  });
}

Packet peek_packet(int socket) noexcept { return receive_into(socket, {}, MSG_PEEK); }

}  // namespace headrace::comch
