#include "network.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

void require(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

detail::Descriptor current_namespace() {
  detail::Descriptor current{::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
  require(static_cast<bool>(current), "cannot open this thread's network namespace");
  return current;
}

// The kernel drops what is sent until it has noticed the carrier, which it does in its own time.
void wait_for_link(const Side& side) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (side.run("ip link show " + side.interface).find("state UP") == std::string::npos) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("the link stays down");
    std::this_thread::sleep_for(5ms);
  }
}

void give_addresses(const Side& side, const Side& peer, const NetworkOptions& options) {
  const auto give = [&](const std::string& own, int prefix, const std::string& other) {
    side.run(fmt::format("ip address add {}/{} dev {}{}", own, prefix, side.interface,
                         prefix == 64 ? " nodad" : ""));
    if (!options.static_neighbours) return;
    side.run(fmt::format("ip neighbour add {} lladdr {} dev {}", other, peer.mac, side.interface));
  };
  give(side.address, 24, peer.address);
  if (options.ipv6) give(side.address6, 64, peer.address6);
}

}  // namespace

Side::Visit::Visit(const Side& side) : home_(current_namespace()) {
  require(::setns(side.namespace_.get(), CLONE_NEWNET) == 0, "cannot enter a network namespace");
}

Side::Visit::~Visit() {
  if (::setns(home_.get(), CLONE_NEWNET) != 0) std::abort();
}

Side::Side(std::string_view interface_name, int host)
    : interface(interface_name),
      address(fmt::format("10.77.0.{}", host)),
      address6(fmt::format("fd77::{}", host)),
      mac(fmt::format("02:00:00:00:00:{:02x}", host)),
      namespace_(current_namespace()) {
  const Visit back_home = enter();
  require(::unshare(CLONE_NEWNET) == 0, "cannot make a network namespace");
  namespace_ = current_namespace();
}

std::string Side::run(const std::string& command) const {
  const Visit visit = enter();
  const std::string script = "exec 2>&1; PATH=$PATH:/usr/sbin:/sbin; " + command;
  // NOLINTNEXTLINE(bugprone-command-processor): running a command is the purpose.
  std::FILE* const pipe = ::popen(script.c_str(), "re");
  require(pipe != nullptr, "cannot start a shell");
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
  if (::pclose(pipe) != 0)
    throw std::runtime_error(fmt::format("`{}` failed: {}", command, output));
  return output;
}

std::string Side::path() const {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), namespace_.get());
}

std::optional<std::string> Network::why_unavailable() {
  static const auto reason = []() -> std::optional<std::string> {
    try {
      Side{"", 0}.run("ip link add type veth");
      return std::nullopt;
    } catch (const std::runtime_error& error) {
      return fmt::format("no network of namespaces, which needs root and iproute2: {}",
                         error.what());
    }
  }();
  return reason;
}

Network::Network(const NetworkOptions& options) {
  for (const Side* side : {&tx, &rx}) {
    side->run(fmt::format(
        "cd /proc/sys/net/ipv6/conf/default || exit 0; echo 0 >accept_dad; echo {:d} >disable_ipv6",
        !options.ipv6));
  }
  const auto end = [&](const Side& side) {
    return fmt::format("name {0} address {1} mtu {2} numtxqueues {3} numrxqueues {3}",
                       side.interface, side.mac, options.mtu_bytes, options.queues);
  };
  tx.run(fmt::format("ip link add {} type veth peer {} netns {}", end(tx), end(rx), rx.path()));
  for (const Side* side : {&tx, &rx}) {
    side->run(fmt::format("ip link set lo up && ip link set {} up", side->interface));
  }
  for (const Side* side : {&tx, &rx}) wait_for_link(*side);
  give_addresses(tx, rx, options);
  give_addresses(rx, tx, options);
}

}  // namespace headrace::test
