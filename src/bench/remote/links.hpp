#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/remote/client.hpp"
#include "bench/remote/ends.hpp"
#include "bench/remote/loop.hpp"
#include "bench/step.hpp"

namespace headrace::bench::remote {

/// What a step was told to use: a transport by its name, for which both ends are arranged, or a URI
/// for the near end alone.
struct Route {
  /// `attribute` names `text` in messages. Throws SetupError.
  Route(const std::string& text, const std::string& attribute, PeerKind far_kind,
        const Point& point);

  /// Throws SetupError unless the transport can carry such packets.
  void check_size(std::size_t packet_bytes) const;

  std::string transport;
  std::optional<std::string> uri;
  /// Whether the far end is ours, so that its counts and its data are known.
  bool has_peer = true;
};

/// Shows that the companion answers, if there is one, and says where the packets will go. Throws
/// SetupError.
void announce(const Route& route, const Point& point, jobs::Messages& messages);

/// The links of one run, one for each thread, with their far ends. Made on the main thread. Each
/// thread may then use its own link. Everything here throws Error.
class Links {
 public:
  Links(const Route& route, const Point& point);

  std::unique_ptr<Inlet> listen(std::size_t thread, Engine& engine, std::size_t packet_bytes);
  /// Where the thread listens.
  const net::RxReport& listening(std::size_t thread) const { return links_[thread].listening; }
  /// Once every thread listens.
  void start_senders(std::size_t packet_bytes);

  /// Starts a far end that listens, and returns the URI that reaches it.
  std::string start_listener(std::size_t thread, const PeerSpec& spec);
  std::unique_ptr<Outlet> connect(std::size_t thread, Engine& engine, std::size_t packet_bytes);

  /// Null unless the route has one, and it has been started.
  Peer* peer(std::size_t thread) const noexcept { return links_[thread].peer.get(); }

  /// Says in the result where the far ends were.
  void report(Findings& findings) const;

 private:
  struct Link {
    Visit enter() const { return loop ? loop->enter() : Visit{}; }

    std::optional<Loop> loop;
    std::uint64_t name = fresh_name();
    net::RxReport listening;
    std::unique_ptr<Peer> peer;
  };

  std::string uri_at(const Link& link, net::SocketAddress address, std::uint16_t port) const;
  std::string_view far_transport() const noexcept;

  const Route& route_;
  const Point& point_;
  detail::Cores far_cores_;
  std::optional<Client> client_;
  std::vector<Link> links_;
};

/// Throws SetupError if the CPU cannot reach a job's memory.
void require_host_memory(std::span<const Job> jobs);

}  // namespace headrace::bench::remote
