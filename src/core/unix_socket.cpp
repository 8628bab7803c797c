#include "core/unix_socket.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace headrace::detail {
namespace {

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(max_attached_files * sizeof(int))> bytes{};
};

/// `call` is `bind` or `connect`.
bool call_with_address(int (*call)(int, const sockaddr*, socklen_t), int socket,
                       std::string_view name) noexcept {
  if (name.size() > max_unix_name_bytes) {
    errno = ENAMETOOLONG;
    return false;
  }
  // The leading zero selects the abstract namespace.
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(name, &address.sun_path[1]);
  const auto size_bytes = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return call(socket, reinterpret_cast<const sockaddr*>(&address), size_bytes) == 0;
}

}  // namespace

Descriptor open_unix_socket() noexcept {
  return Descriptor{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

Descriptor listen_unix(std::string_view name) noexcept {
  Descriptor socket = open_unix_socket();
  const bool listens = socket && call_with_address(::bind, socket.get(), name) &&
                       ::listen(socket.get(), SOMAXCONN) == 0;
  return listens ? std::move(socket) : Descriptor{};
}

Descriptor accept_unix(int listener) noexcept {
  return Descriptor{::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
}

bool connect_unix(int socket, std::string_view name) noexcept {
  return call_with_address(::connect, socket, name);
}

ucred peer_credentials(int socket) noexcept {
  ucred credentials{.uid = static_cast<uid_t>(-1)};
  socklen_t size_bytes = sizeof credentials;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size_bytes);
  return credentials;
}

bool send_with_files(int socket, std::span<const std::byte> packet,
                     std::span<const int> files) noexcept {
  iovec part{const_cast<std::byte*>(packet.data()), packet.size()};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  Control control;
  if (!files.empty()) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(files.size_bytes());
    auto* const header = reinterpret_cast<cmsghdr*>(&control);
    header->cmsg_len = CMSG_LEN(files.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), files.data(), files.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL) >= 0;
}

Attached receive_with_files(int socket, std::span<std::byte> packet,
                            std::span<Descriptor, max_attached_files> files) noexcept {
  iovec part{packet.data(), packet.size()};
  Control control;
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  Attached attached{.packet_bytes = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC)};
  if (attached.packet_bytes < 0) return attached;
  attached.files_cut = (message.msg_flags & MSG_CTRUNC) != 0;
  if (const cmsghdr* const header = CMSG_FIRSTHDR(&message);
      header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    attached.files = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (std::size_t index = 0; index < attached.files; ++index) {
      int file = -1;
      std::memcpy(&file, CMSG_DATA(header) + index * sizeof file, sizeof file);
      files[index] = Descriptor{file};
    }
  }
  return attached;
}

}  // namespace headrace::detail
