#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "core/system.hpp"
#include "support/support.hpp"

namespace headrace::test {

bool has_ipv6_loopback();

/// A UDP socket on a free loopback port, which shares no code with the library's.
class PlainSocket {
 public:
  explicit PlainSocket(bool v6 = false);

  std::uint16_t port() const noexcept { return port_; }
  /// "udp://127.0.0.1:PORT"
  std::string uri() const;

  /// Also shuts out every other sender.
  void connect(std::uint16_t port) const;
  void send(std::span<const std::byte> datagram) const;
  /// One call with UDP_SEGMENT. False if the kernel lacks it.
  bool send_segments(std::span<const std::byte> datagrams, int datagram_bytes) const;
  /// Empty if nothing comes in time.
  std::optional<Bytes> receive(int timeout_ms = 10'000) const;

 private:
  bool v6_;
  detail::Descriptor socket_;
  std::uint16_t port_ = 0;
};

/// Runs `body` on a thread that has no capabilities, as an ordinary user's program would.
void without_privileges(const std::function<void()>& body);

/// Runs `body` on a thread whose network is one loopback interface of its own. Returns false
/// without running it where that is not allowed.
bool in_private_network(int mtu_bytes, const std::function<void()>& body);

}  // namespace headrace::test
