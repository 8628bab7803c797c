#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "bench/remote/private_link.hpp"
#include "headrace/core/device.hpp"
#include "headrace/net/rx_queue.hpp"

namespace headrace::bench::remote {

/// Whether the sender of a transport, named by its scheme, goes on when the receiver has no room.
bool can_lose(std::string_view transport) noexcept;

/// Whether the transport's ends meet at a name on one machine, and not at an address and a port.
bool is_named(std::string_view transport) noexcept;

/// A number for `named_uri()` that no other link has.
std::uint64_t fresh_name();
std::string named_uri(std::string_view transport, std::uint64_t name);

/// The port that a queue was given, or 0 if it does not say.
std::uint16_t port_of(const net::RxReport& report);

struct RdmaAddress {
  std::string host;
  bool in_software = false;
};

/// An IPv4 address of the RDMA device `wanted`, or of any, with those in software first. Throws
/// SetupError.
RdmaAddress find_rdma_address(const std::optional<Device>& wanted = {});

/// Both ends of a transport in this process, with nothing for the user to set up and no packet that
/// leaves the machine: loopback, a name, a virtual DPDK port, a private veth pair, or an RDMA
/// device's own address.
class Loop {
 public:
  /// `transport` is mem, udp, tcp, shm, dpdk, xdp, rdma or comch. Throws SetupError.
  explicit Loop(std::string_view transport, const std::optional<Device>& rdma_device = {});

  /// A virtual DPDK port makes its sender wait, as a real one does not.
  static bool can_lose(std::string_view transport) noexcept {
    return remote::can_lose(transport) && transport != "dpdk";
  }

  const std::string& source() const noexcept { return source_; }
  /// Where to send, once the receiver is open and has its `port_of()`.
  std::string destination(std::uint16_t port) const;

  /// Both ends are opened during a visit.
  Visit enter() const { return link_ ? link_->enter() : Visit{}; }

 private:
  std::string source_;
  std::string destination_;
  bool takes_port_ = false;
  std::optional<PrivateLink> link_;
};

}  // namespace headrace::bench::remote
