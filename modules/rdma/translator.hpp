#pragma once

#include <vector>

#include "connection.hpp"

namespace headrace::rdma {

/// Turns tasks into work requests, and completions into the tasks' results. It checks all that this
/// end can know, since a request that a device refuses ends the connection.
class Translator {
 public:
  /// `connection` must outlive it. Throws SetupError.
  Translator(Device device, const Connection& connection, const QueueSizes& sizes);

  /// Throws SetupError.
  void add(const Region& region);
  /// For a new connection.
  void restart() noexcept { atomics_posted_ = atomics_completed_ = 0; }

  /// Each fills in a request that is blank but for room for `max_segments` pieces. It must be
  /// posted if the status is `ok`. The first takes a `Receive`, and the second any other task.
  Status describe(Task& task, ibv_recv_wr& request) const noexcept;
  Status describe(const Task& task, ibv_send_wr& request) noexcept;

  void complete(const ibv_wc& completion) noexcept;

 private:
  const Domain& domain() const noexcept { return *connection_.domain(); }
  const Registration* find(const Buffer& buffer, Access access) const noexcept;
  template <typename Request>
  Status gather(const Chain& chain, Access access, Request& request) const noexcept;
  /// Sets the address and the key in `target`.
  template <typename Target>
  Status aim(const Remote& remote, std::size_t bytes, bool Permissions::* needed,
             Target& target) const noexcept;
  Status describe_read(const Read& read, ibv_send_wr& request) const noexcept;
  Status describe_write(const Write& write, ibv_send_wr& request) const noexcept;
  Status describe_send(const Send& send, ibv_send_wr& request) const noexcept;
  Status describe_atomic(const Atomic& atomic, ibv_send_wr& request) noexcept;
  Status take_result(Task& task, const ibv_wc& completion) noexcept;
  std::byte* result(std::uint64_t number) const noexcept;

  Device device_;
  const Connection& connection_;
  QueueSizes sizes_;
  std::vector<Registration> regions_;
  // Atomics complete in the order posted, so their results take turns in a ring.
  Registration results_;
  std::uint64_t atomics_posted_ = 0;
  std::uint64_t atomics_completed_ = 0;
};

}  // namespace headrace::rdma
