#include "net/udp/port_group.hpp"

#include <fmt/format.h>
#include <linux/filter.h>

#include <vector>

#include "headrace/core/error.hpp"

namespace headrace::net {
namespace {

using Program = std::vector<sock_filter>;

constexpr sock_filter statement(int code, std::int64_t operand = 0) {
  return {static_cast<std::uint16_t>(code), 0, 0, static_cast<std::uint32_t>(operand)};
}

void append(Program& program, const Program& more) {
  for (const sock_filter& instruction : more) program.push_back(instruction);
}

/// Mixes the words at `offsets` of the IP header into the accumulator.
Program mix_words(std::initializer_list<int> offsets) {
  constexpr std::uint32_t golden_ratio = 0x9E3779B1;
  Program program;
  for (const int offset : offsets) {
    append(
        program,
        {statement(BPF_MISC | BPF_TAX), statement(BPF_LD | BPF_W | BPF_ABS, SKF_NET_OFF + offset),
         statement(BPF_ALU | BPF_XOR | BPF_X), statement(BPF_ALU | BPF_MUL | BPF_K, golden_ratio)});
  }
  return program;
}

/// Makes a program's result a queue's number.
Program choosing(Program program, std::size_t queues) {
  append(program, {statement(BPF_ALU | BPF_MOD | BPF_K, static_cast<std::int64_t>(queues)),
                   statement(BPF_RET | BPF_A)});
  return program;
}

// The card's hash is of no use: it may be absent, or leave out the ports.
Program flow_program(std::size_t queues) {
  const auto hash = [queues](Program load_ports, std::initializer_list<int> address_offsets) {
    append(load_ports, mix_words(address_offsets));
    load_ports.push_back(statement(BPF_ALU | BPF_RSH | BPF_K, 16));  // The best mixed bits.
    return choosing(std::move(load_ports), queues);
  };
  const Program ipv4 = hash({statement(BPF_LDX | BPF_B | BPF_MSH, SKF_NET_OFF),
                             statement(BPF_LD | BPF_W | BPF_IND, SKF_NET_OFF)},
                            {12, 16});
  const Program ipv6 = hash({statement(BPF_LD | BPF_W | BPF_ABS, SKF_NET_OFF + 40)},
                            {8, 12, 16, 20, 24, 28, 32, 36});
  // A socket on [::] gets both versions.
  Program program{statement(BPF_LD | BPF_B | BPF_ABS, SKF_NET_OFF),
                  statement(BPF_ALU | BPF_RSH | BPF_K, 4),
                  {BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<std::uint8_t>(ipv4.size()), 4}};
  append(program, ipv4);
  append(program, ipv6);
  return program;
}

Program steering_program(Spread spread, std::size_t queues) {
  if (spread == Spread::flow) return flow_program(queues);
  const int value = spread == Spread::cpu ? SKF_AD_CPU : SKF_AD_RANDOM;
  return choosing({statement(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + value)}, queues);
}

}  // namespace

void bind_group(std::span<UdpSocket> sockets, Spread spread) {
  // The first binds before it allows sharing, so it never joins another program's group.
  UdpSocket& first = sockets.front();
  first.bind(first.address().port());
  if (sockets.size() == 1) return;
  const auto require = [&](bool succeeded) {
    if (succeeded) return;
    const std::string why = detail::error_text();
    throw SetupError(fmt::format("cannot share udp://{} between {} queues: {}; use one queue",
                                 first.address().text(), sockets.size(), why));
  };
  for (const UdpSocket& socket : sockets) require(socket.set_option(SOL_SOCKET, SO_REUSEPORT, 1));
  for (UdpSocket& socket : sockets.subspan(1)) socket.bind(first.address().port());

  // The kernel numbers sockets as they bind, so the program never picks one that joins later.
  Program program = steering_program(spread, sockets.size());
  const sock_fprog loaded{static_cast<std::uint16_t>(program.size()), program.data()};
  require(::setsockopt(first.descriptor(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &loaded,
                       sizeof loaded) == 0);
}

}  // namespace headrace::net
