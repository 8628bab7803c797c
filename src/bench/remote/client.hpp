#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "bench/options.hpp"
#include "bench/remote/peer.hpp"
#include "bench/remote/wire.hpp"
#include "headrace/core/region.hpp"
#include "net/socket_address.hpp"

namespace headrace::bench::remote {

/// Asks a companion to use the URI on its own command line.
inline constexpr std::string_view its_own_link = "own";

/// A session with a companion, which keeps what it lends and runs for as long as this lasts. Safe
/// on any thread. A refusal is a SetupError, and any other failure an Error.
class Client {
 public:
  explicit Client(const Companion& companion);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  /// The two ends of the connection.
  const net::SocketAddress& near_address() const noexcept { return near_; }
  const net::SocketAddress& far_address() const noexcept { return far_; }

  Region borrow(std::size_t size_bytes, const Device& device);

  /// `place` is the name of a named transport, or the port at `near_address()` for a sender. The
  /// peer must not outlive the client.
  std::unique_ptr<Peer> start_peer(std::string_view transport, std::uint64_t place,
                                   const PeerSpec& spec);

 private:
  class RemotePeer;

  Message ask(const Message& request);
  Message exchange(const Message& request);
  void keep_alive() noexcept;

  net::SocketAddress far_;
  Channel channel_;
  net::SocketAddress near_;

  std::mutex mutex_;
  std::condition_variable closed_;
  bool closing_ = false;
  std::string failure_;  // Final once `failed_`.
  std::atomic<bool> failed_ = false;
  std::thread pinger_;
};

}  // namespace headrace::bench::remote
