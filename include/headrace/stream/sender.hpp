#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/core/engine.hpp"
#include "headrace/net/faults.hpp"
#include "headrace/stream/layout.hpp"

namespace headrace {

struct SenderOptions {
  /// The stream ends after this many packets, counted before faults, or this long. With neither it
  /// ends with its input, or at `stop()`.
  std::optional<std::uint64_t> count = {};
  std::optional<std::chrono::nanoseconds> duration = {};
  std::optional<double> gbps = {};  ///< Of payload. As fast as it can, if absent.
  /// A file of payloads (`-` for standard input), repeated if it can be and `count` asks for more.
  /// Without it, each payload is a pattern made from its index.
  std::optional<std::string> input = {};
  net::Faults faults = {};
};

struct SenderStats {
  std::uint64_t sent = 0;  ///< Handed to the transport: duplicates too, dropped ones not.
  std::uint64_t dropped = 0;
  std::uint64_t duplicated = 0;
  std::uint64_t reordered = 0;  ///< Sent after a higher index.
  double seconds = 0;
  double gbps = 0;  ///< Sent payload over `seconds`.
};

/// Sends a stream of packets with a layout, counting from index 0. One thread at a time, but for
/// `stop()`.
class Sender {
 public:
  /// `destination` is `udp://HOST:PORT`, or a path (`-` for standard output). Throws SetupError.
  Sender(std::string_view destination, const Layout& layout, const SenderOptions& options = {});
  Sender(Sender&& other) noexcept;
  Sender& operator=(Sender&& other) noexcept;
  ~Sender();

  /// Sends until the stream ends and returns true, or until `deadline` and returns false. Allocates
  /// nothing. Throws Error.
  bool run(Clock::time_point deadline = Clock::time_point::max());

  /// Ends the stream, after the packets that are held back. Safe on any thread and in a signal
  /// handler.
  void stop() noexcept;

  SenderStats stats() const noexcept;
  /// One sentence each, with the way out. The list only grows at its end.
  std::vector<std::string> warnings() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
