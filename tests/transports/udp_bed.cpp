#include "support/network.hpp"
#include "transports/bed.hpp"

namespace headrace::test {
namespace {

class UdpBed final : public Bed {
  std::string source() const override { return "udp://127.0.0.1:0?buffer=4M"; }
  // With offload, the kernel counts a dropped group of datagrams as one.
  std::string source_to_overflow() const override { return source() + "&offload=off"; }
};

const AddBed udp{{
    .name = "udp",
    .traits = {.max_packet_bytes = 65507},
    .make = [] { return std::make_unique<UdpBed>(); },
}};

/// A source-specific group, from one network namespace to another.
class MulticastBed final : public Bed {
  std::string source() const override {
    return "udp://232.1.2.3:0?buffer=4M&interface=" + network_.rx.interface +
           "&source=" + network_.tx.address;
  }
  std::string source_to_overflow() const override { return source() + "&offload=off"; }
  std::string destination(const std::string& listening) const override {
    return listening + "?interface=" + network_.tx.interface;
  }

  void as_receiver(const std::function<void()>& body) const override {
    const auto visit = network_.rx.enter();
    body();
  }
  void as_sender(const std::function<void()>& body) const override {
    const auto visit = network_.tx.enter();
    body();
  }

  Network network_{{.mtu_bytes = 9000}};
};

const AddBed multicast{{
    .name = "multicast",
    .traits = {.max_packet_bytes = 8972},
    .make = [] { return std::make_unique<MulticastBed>(); },
    .why_unavailable = Network::why_unavailable,
    .requirement = "namespaces",
}};

}  // namespace
}  // namespace headrace::test
