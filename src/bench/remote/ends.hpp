#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "headrace/net/rx_queue.hpp"
#include "headrace/net/tx_queue.hpp"

// The two ends of a link: a transport's queues, or a message channel, whose URI is comch://NAME.
// Their users poll the engine, and what fails throws Error.
namespace headrace::bench::remote {

inline constexpr std::size_t max_burst = 256;
inline constexpr std::size_t max_packet_bytes = std::size_t{16} << 20;

class Inlet {
 public:
  virtual ~Inlet() = default;

  /// Up to `most` packets, at most `max_burst`, which last until the next call.
  virtual std::span<const net::Packet> take(std::size_t most) = 0;
  /// Whether the sender has gone, and `take()` has given all that it sent.
  virtual bool ended() const noexcept = 0;
  virtual std::uint64_t drops() const noexcept { return 0; }
  virtual net::RxReport report() const = 0;
};

class Outlet {
 public:
  virtual ~Outlet() = default;

  /// Up to `most` frames, at most `max_burst`, to fill, perhaps cut, and `send()`.
  virtual std::span<net::Frame> acquire(std::size_t most) = 0;
  virtual void send(std::span<const net::Frame> frames) = 0;
  /// Whether all that was sent has been passed on.
  virtual bool flush() = 0;
  /// Discards the rest, and returns how many packets were passed on.
  virtual std::uint64_t close() = 0;
};

/// Both throw SetupError. `mem://` makes the packets of a `Pattern`.
std::unique_ptr<Inlet> open_inlet(Engine& engine, const std::string& uri, std::size_t packet_bytes);
std::unique_ptr<Outlet> open_outlet(Engine& engine, const std::string& uri,
                                    std::size_t packet_bytes);

/// Copies a packet's segments to the front of `to`, as far as they fit. Returns their whole size.
std::size_t gather(const net::Packet& packet, std::span<std::byte> to) noexcept;

/// Takes packets until `missing` have come, or none is on its way. `uri` is the inlet's.
void drain(Engine& engine, Inlet& inlet, const std::string& uri, std::uint64_t missing,
           const std::function<void(std::span<const net::Packet>)>& use);

}  // namespace headrace::bench::remote
