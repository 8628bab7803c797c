#include <unistd.h>

#include "support/network.hpp"
#include "transports/bed.hpp"

// The transports that connect and need no module: tcp:// and shm://.
namespace headrace::test {
namespace {

constexpr BedTraits connected{.max_packet_bytes = bed_header_bytes + large_payload_bytes,
                              .sender_waits = true,
                              .ends_with_sender = true};

class TcpBetweenNamespaces final : public Bed {
  std::string source() const override { return "tcp://" + network_.rx.address + ":0"; }
  void as_receiver(const std::function<void()>& body) const override {
    const auto visit = network_.rx.enter();
    body();
  }
  void as_sender(const std::function<void()>& body) const override {
    const auto visit = network_.tx.enter();
    body();
  }

  Network network_;
};

std::unique_ptr<Bed> make_shm() {
  return std::make_unique<PlainBed>("shm://conformance-" + std::to_string(::getpid()));
}

const AddBed tcp{{.name = "tcp", .traits = connected, .make = [] {
                    return std::make_unique<PlainBed>("tcp://127.0.0.1:0");
                  }}};

const AddBed tcp_veth{
    {.name = "tcp_veth",
     .traits = {.max_packet_bytes = 9000, .sender_waits = true, .ends_with_sender = true},
     .make = [] { return std::make_unique<TcpBetweenNamespaces>(); },
     .why_unavailable = Network::why_unavailable,
     .requirement = "namespaces"}};

const AddBed shm{{.name = "shm", .traits = connected, .make = make_shm}};

const AddBed shm_process{{.name = "shm_process",
                          .traits = {.max_packet_bytes = 9000,
                                     .sender_waits = true,
                                     .ends_with_sender = true,
                                     .sender_is_process = true},
                          .make = make_shm}};

}  // namespace
}  // namespace headrace::test
