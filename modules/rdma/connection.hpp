#pragma once

#include <string>
#include <vector>

#include "address.hpp"
#include "queue_pair.hpp"
#include "tasks/rdma/backend.hpp"
#include "wire.hpp"

namespace headrace::rdma {

/// One end of a reliable connection, for a stream or for tasks. An end that listens takes the first
/// peer whose greeting fits its own, and refuses the others. Its owner calls `handle_events()` and
/// then `poll()`; once it has ended, `poll()` still gives what had completed.
class Connection {
 public:
  /// Finds the device, and listens or finds the route. Throws SetupError.
  explicit Connection(const Address& address);

  /// Says what this end is, and if it does not listen, asks to connect. Receives may then be posted
  /// before the peer can send. It may follow `close()`. Throws SetupError.
  void open(const Greeting& own, const QueueSizes& sizes);
  /// Ends the connection and stops listening. The device has then let go of all that was posted.
  void close() noexcept;
  /// Ends the connection, with `why` as its failure unless it has ended before.
  void end(std::string why) noexcept;

  /// Returns 0 if nothing happened. Once connected, it asks the kernel only now and then.
  std::size_t handle_events() noexcept;
  /// Returns the front of `room`, filled. A completion with an error ends the connection.
  std::span<const ibv_wc> poll(std::span<ibv_wc> room) noexcept;
  /// Each takes a list. One that cannot be posted ends the connection.
  void post(ibv_send_wr& first) noexcept;
  void post(ibv_recv_wr& first) noexcept;

  /// Returns when to look again, unless a descriptor given to `watch` is readable before.
  Clock::time_point arm(const Watch& watch) noexcept;

  Phase phase() const noexcept { return phase_; }
  const std::shared_ptr<const Domain>& domain() const noexcept { return domain_; }
  /// With the port that a listener was given.
  const Address& address() const noexcept { return address_; }
  const net::SocketAddress& own_address() const noexcept { return own_address_; }
  const net::SocketAddress& peer_address() const noexcept { return peer_address_; }
  const Greeting& peer() const noexcept { return peer_; }
  /// Why it ended, with the way out.
  const std::string& failure() const noexcept { return failure_; }
  /// Why each of the first few was refused, and how many were.
  const std::vector<std::string>& refusals() const noexcept { return refusals_; }
  std::uint64_t refused() const noexcept { return refused_; }

 private:
  struct Event {
    rdma_cm_event_type type;
    rdma_cm_id* id;
    int status;
    rdma_conn_param offer;  // Without its private data.
    std::optional<Greeting> greeting;
  };

  void find_device();
  std::optional<Event> next_event() noexcept;
  void handle(const Event& event);
  void handle_request(const Event& event);
  void handle_established(const Event& event);
  void accept(const Event& event, Id& id);
  void reject(rdma_cm_id& id, Verdict verdict) const noexcept;
  rdma_conn_param parameters(const Greeting::Bytes& greeting) const noexcept;
  void drop_peer() noexcept;
  void probe(Clock::time_point now) noexcept;

  Address address_;
  Greeting own_;
  Greeting peer_;
  QueueSizes sizes_;
  net::SocketAddress own_address_{};
  net::SocketAddress peer_address_{};

  // Each needs those before it.
  EventChannel events_;
  Id listener_;
  Id id_;
  std::shared_ptr<const Domain> domain_;
  std::optional<QueuePair> queues_;

  Phase phase_ = Phase::closed;
  Clock::time_point next_look_;
  Clock::time_point next_probe_;  // Never, while one is in flight.
  std::string failure_;
  std::vector<std::string> refusals_;
  std::uint64_t refused_ = 0;
};

}  // namespace headrace::rdma
