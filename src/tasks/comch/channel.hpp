#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/executor.hpp"
#include "tasks/comch/socket.hpp"

namespace headrace::comch {

/// The connections of a server or a client, with their events (channel.cpp) and their tasks
/// (transfers.cpp). The sockets are in an edge-triggered epoll set, and each link keeps what it has
/// heard until a call on its socket proves that out of date.
class Channel final : public detail::Executor {
 public:
  static constexpr std::size_t max_links = 4096;

  struct Events {
    std::function<void(const Peer&)> connect;
    std::function<void(const Peer&, std::span<const std::byte>)> message;
    std::function<void(const Peer&, Status)> disconnect;
  };

  /// Throws SetupError.
  Channel(Device device, std::string_view name, const Config& config, bool serves);

  /// Listens or connects. Throws SetupError.
  void open();
  void disconnect(Connection connection) noexcept;
  Events& change_events() noexcept;

  /// Asks the kernel which sockets have become ready.
  void look() noexcept;
  /// Does a bounded share of what `look()` found, runs the callbacks, and returns 0 if that was
  /// nothing. `on_welcome` comes before a client's event for its connection.
  std::size_t serve(const std::function<void()>& on_welcome);

  /// Whether this is a client whose connection has ended.
  bool lost_server() const noexcept { return !serves_ && !links_.front().socket; }
  /// When `serve()` has work even if `descriptor()` stays unreadable.
  Clock::time_point next_service() const noexcept;
  int descriptor() const noexcept { return epoll_.get(); }

  std::size_t launch(std::span<headrace::Task* const> tasks) noexcept override;
  std::size_t reap(std::span<headrace::Task* const> tasks) noexcept override;
  Clock::time_point prepare_to_sleep(Engine& engine) noexcept override;
  /// Closes every socket.
  void abandon() noexcept override;
  bool finishes_in_order() const noexcept override { return false; }
  Chain output(const headrace::Task& task) const noexcept override;

 private:
  struct Link {
    detail::Descriptor socket;
    Peer peer;
    Status ending = Status::ok;  // Why it closed, until that is reported.
    bool awaits_welcome = false;
    bool readable = false;
    bool writable = true;
    bool hung_up = false;
    std::uint64_t pass = 0;
    std::size_t waiting_tasks = 0;  // In that pass.
  };

  bool watch(int operation, int socket, std::size_t slot, bool for_writing) noexcept;
  bool adopt(Link& link, detail::Descriptor& socket, const Peer& peer) noexcept;
  void close(Link& link, Status reason) noexcept;
  Link* find(Connection connection) noexcept;
  Status check_message(Link& link, const Packet& packet) noexcept;

  std::size_t accept_clients();
  std::size_t read_welcome(Link& link, const std::function<void()>& on_welcome);
  std::size_t read_messages(Link& link);

  Status check(const Task& task) const noexcept;
  Status attempt(Task& task) noexcept;
  Status send(Link& link, const Send& task) noexcept;
  Status receive(Link& link, Receive& task) noexcept;

  Device device_;
  std::string name_;
  Config config_;
  bool serves_;
  Events events_;
  detail::Descriptor epoll_;
  detail::Descriptor listener_;
  std::vector<Link> links_;
  std::vector<std::byte> message_;
  Clock::time_point next_accept_ = Clock::time_point::max();
  bool links_need_service_ = false;
  bool tasks_may_advance_ = false;
  std::uint64_t pass_ = 0;  // Counts the calls of `reap()`.
};

}  // namespace headrace::comch
