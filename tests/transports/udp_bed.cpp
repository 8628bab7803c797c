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

}  // namespace
}  // namespace headrace::test
