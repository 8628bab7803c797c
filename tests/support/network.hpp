#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/system.hpp"

// Benchmarks compile this too, so it uses nothing of GoogleTest. tests/cli/network.py is its twin.
namespace headrace::test {

/// A network namespace with no name, which goes with the last process that uses it. /sys still
/// shows the machine's own interfaces. Everything here throws std::runtime_error.
class Side {
 public:
  /// While this lives, the thread that made it is in the namespace. The sockets, threads and
  /// processes that it makes meanwhile stay there.
  class [[nodiscard]] Visit {
   public:
    explicit Visit(const Side& side);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    detail::Descriptor home_;
  };

  Side(std::string_view interface_name, int host);

  Visit enter() const { return Visit{*this}; }
  /// Runs a shell command inside, which must succeed, and returns its output and errors.
  std::string run(const std::string& command) const;
  /// For `nsenter --net=PATH` and `ip link ... netns PATH`.
  std::string path() const;

  std::string interface;  ///< tx0 or rx0
  std::string address;    ///< 10.77.0.1 or .2, in a /24
  std::string address6;   ///< fd77::1 or ::2, in a /64
  std::string mac;        ///< 02:00:00:00:00:01 or :02

 private:
  detail::Descriptor namespace_;
};

struct NetworkOptions {
  int mtu_bytes = 1500;
  int queues = 1;
  /// Off, the link is silent until a test sends.
  bool ipv6 = false;
  /// Each side knows the other's MAC address, so that no packet waits for ARP.
  bool static_neighbours = true;
};

/// Two namespaces joined by a veth pair. Both ends and both loopbacks are up.
struct Network {
  /// Why none can be made here, or nothing: for `HEADRACE_SKIP("namespaces", ...)`.
  static std::optional<std::string> why_unavailable();

  explicit Network(const NetworkOptions& options = {});

  Side tx{"tx0", 1};
  Side rx{"rx0", 2};
};

}  // namespace headrace::test
