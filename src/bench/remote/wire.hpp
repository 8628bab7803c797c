#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/system.hpp"
#include "headrace/core/engine.hpp"

// The companion's protocol, which docs/companion.md lays out.
namespace headrace::bench::remote {

inline constexpr std::uint16_t protocol_version = 1;
inline constexpr std::chrono::milliseconds ping_period{250};

enum class Kind : std::uint16_t {  // NOLINT(performance-enum-size): as on the wire.
  // Requests.
  hello = 1,
  ping = 2,
  lend = 3,
  open = 4,
  finish = 5,
  // Answers.
  done = 128,
  refused = 129,
  failed = 130,
};

/// A request or an answer. Its fields are read in the order written, and reading throws Error if
/// they are not there.
class Message {
 public:
  static constexpr std::size_t max_body_bytes = 8192;

  explicit Message(Kind kind, std::string body = {}) : kind_(kind), body_(std::move(body)) {}

  Kind kind() const noexcept { return kind_; }
  const std::string& body() const noexcept { return body_; }

  Message& put(std::uint64_t number);
  Message& put(std::string_view text);
  Message& put(std::span<const std::byte> bytes);

  std::uint64_t number();
  /// With any character that is not printable ASCII replaced.
  std::string text();
  void read(std::span<std::byte> bytes);

 private:
  std::string_view next(std::uint64_t bytes);

  Kind kind_;
  std::string body_;
  std::size_t read_bytes_ = 0;
};

/// A TCP connection that carries messages. Everything here throws Error, after which it is useless.
class Channel {
 public:
  /// The socket must not block.
  explicit Channel(detail::Descriptor socket) noexcept : socket_(std::move(socket)) {}

  void send(const Message& message, Clock::time_point deadline);
  /// Empty if the other end closed the connection between two messages.
  std::optional<Message> receive(Clock::time_point deadline);

  int descriptor() const noexcept { return socket_.get(); }

 private:
  std::size_t fill(std::string& bytes, Clock::time_point deadline);
  void await(short events, Clock::time_point deadline) const;

  detail::Descriptor socket_;
};

}  // namespace headrace::bench::remote
