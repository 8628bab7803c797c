#include "bench/remote/links.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/range.hpp"
#include "core/text.hpp"
#include "headrace/tasks/comch.hpp"

namespace headrace::bench::remote {
namespace {

using detail::quote;

constexpr auto transports =
    std::to_array<std::string_view>({"udp", "tcp", "shm", "xdp", "dpdk", "rdma", "comch", "mem"});
constexpr std::size_t max_datagram_bytes = 65507;
constexpr std::size_t max_jumbo_payload_bytes = 8972;

/// Those that the steps' threads leave free, or all if they leave none.
detail::Cores other_cores(const detail::Cores& taken) {
  detail::Cores cores = detail::allowed_cores();
  std::erase_if(cores, [&](unsigned core) { return std::ranges::count(taken, core) != 0; });
  return cores.empty() ? detail::allowed_cores() : cores;
}

}  // namespace

Route::Route(const std::string& text, const std::string& attribute, PeerKind far_kind,
             const Point& point)
    : transport(net::Uri{text}.scheme()) {
  if (transport.empty()) {
    transport = text;
  } else {
    uri = text;
  }
  const auto refuse = [&](std::string_view why) {
    throw SetupError(fmt::format("{} cannot be {}: {}", attribute, quote(text), why));
  };
  const bool companion = point.options.companion.has_value();
  const bool receives = far_kind == PeerKind::sender;
  if (std::ranges::find(transports, transport) == transports.end()) {
    refuse("there is no such transport; " + detail::suggest(transport, transports));
  }
  if (transport == "mem" && !receives) refuse("it only makes packets; choose another transport");
  if (companion && !uri && (transport == "xdp" || transport == "dpdk")) {
    refuse("with a companion it needs a real port; give this end's URI");
  }
  if (uri && (receives || companion) && point.cores.size() > 1) {
    refuse("a URI serves one thread; use one, or give only the transport's name");
  }
  has_peer = transport != "mem" && (!uri || companion);
}

void Route::check_size(std::size_t packet_bytes) const {
  std::size_t most = max_packet_bytes;
  if (transport == "comch") most = comch::max_message_bytes;
  if (can_lose(transport)) {
    most = transport == "udp" || uri ? max_datagram_bytes : max_jumbo_payload_bytes;
  }
  detail::require_range(fmt::format("the size of a job for {}", transport), packet_bytes, 1, most);
}

void announce(const Route& route, const Point& point, jobs::Messages& messages) {
  const std::optional<Companion>& companion = point.options.companion;
  if (companion && route.has_peer) const Client answers{*companion};
  if (!point.network_device || route.uri || (route.transport == "rdma" && !companion)) return;
  messages.warn(fmt::format("--device {} does not choose where packets go: {}",
                            point.network_device->name(),
                            companion ? "they take the way to the companion; give its address on "
                                        "that device's network"
                                      : "they stay in this machine; give a companion or a URI"));
}

Links::Links(const Route& route, const Point& point)
    : route_(route),
      point_(point),
      far_cores_(other_cores(point.cores)),
      links_(point.cores.size()) {
  if (point.options.companion && route.has_peer) {
    client_.emplace(*point.options.companion);
  } else if (!route.uri) {
    for (Link& link : links_) link.loop.emplace(route.transport, point.network_device);
  }
}

std::string Links::uri_at(const Link& link, net::SocketAddress address, std::uint16_t port) const {
  if (route_.uri) return *route_.uri;
  if (is_named(route_.transport)) return named_uri(route_.transport, link.name);
  address.set_port(port);
  return fmt::format("{}://{}", route_.transport, address.text());
}

std::string_view Links::far_transport() const noexcept {
  return route_.uri ? its_own_link : route_.transport;
}

std::unique_ptr<Inlet> Links::listen(std::size_t thread, Engine& engine, std::size_t packet_bytes) {
  Link& link = links_[thread];
  const std::string source =
      link.loop ? link.loop->source()
                : uri_at(link, client_ ? client_->near_address() : net::SocketAddress{}, 0);
  const Visit visit = link.enter();
  // The thread that `mem://` starts is a far end too, and inherits this one's cores.
  const bool generated = route_.transport == "mem";
  if (generated) detail::pin_thread(::pthread_self(), far_cores_);
  std::unique_ptr<Inlet> inlet = open_inlet(engine, source, packet_bytes);
  if (generated) detail::pin_thread(::pthread_self(), std::span{point_.cores}.subspan(thread, 1));
  link.listening = inlet->report();
  return inlet;
}

void Links::start_senders(std::size_t packet_bytes) {
  if (!route_.has_peer) return;
  const PeerSpec spec{PeerKind::sender, packet_bytes};
  for (Link& link : links_) {
    const std::uint16_t port = port_of(link.listening);
    const Visit visit = link.enter();
    link.peer = link.loop
                    ? start_peer(link.loop->destination(port), spec, far_cores_)
                    : client_->start_peer(far_transport(),
                                          is_named(route_.transport) ? link.name : port, spec);
  }
}

std::string Links::start_listener(std::size_t thread, const PeerSpec& spec) {
  Link& link = links_[thread];
  if (link.loop) {
    link.peer = start_peer(link.loop->source(), spec, far_cores_);
    return link.loop->destination(link.peer->port);
  }
  if (!client_) return route_.uri.value();
  link.peer = client_->start_peer(far_transport(), link.name, spec);
  return uri_at(link, client_->far_address(), link.peer->port);
}

std::unique_ptr<Outlet> Links::connect(std::size_t thread, Engine& engine,
                                       std::size_t packet_bytes) {
  const Visit visit = links_[thread].enter();
  return open_outlet(engine, start_listener(thread, {PeerKind::receiver, packet_bytes}),
                     packet_bytes);
}

void Links::report(Findings& findings) const {
  const bool here = links_.front().loop || route_.transport == "mem";
  findings.figures["far_end"] = client_ ? "companion" : (here ? "in_process" : "other");
}

void require_host_memory(std::span<const Job> jobs) {
  for (const Buffer& buffer : {jobs.front().input, jobs.front().room}) {
    if (buffer.empty() || buffer.on_host()) continue;
    throw SetupError("a transport's step cannot use a GPU's memory; leave out the remote buffers");
  }
}

}  // namespace headrace::bench::remote
