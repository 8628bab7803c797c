#include "net/file/port_tally.hpp"

#include <fmt/format.h>

#include <functional>
#include <utility>

namespace headrace::net::file {
namespace {

constexpr std::size_t max_listed_ports = 8;

}  // namespace

std::vector<std::uint16_t> PortTally::ports() const {
  std::vector<std::uint16_t> ports;
  for (std::size_t port = 0; port < entries_.size(); ++port) {
    if (entries_[port].datagrams != 0) ports.push_back(static_cast<std::uint16_t>(port));
  }
  return ports;
}

std::string PortTally::describe(std::vector<std::uint16_t> ports) const {
  std::ranges::sort(ports, std::greater{},
                    [&](std::uint16_t port) { return std::pair{entries_[port].datagrams, -port}; });
  std::string text;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    if (index == max_listed_ports) return fmt::format("{} and {} more", text, ports.size() - index);
    const auto& [datagrams, least_bytes, most_bytes] = entries_[ports[index]];
    text += fmt::format("{}{} ({} datagram{} of {}{} bytes)", index == 0 ? "" : ", ", ports[index],
                        datagrams, datagrams == 1 ? "" : "s",
                        least_bytes == most_bytes ? "" : fmt::format("{} to ", least_bytes),
                        most_bytes);
  }
  return text;
}

}  // namespace headrace::net::file
