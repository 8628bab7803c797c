#include "tasks/comch/channel.hpp"

#include <fmt/format.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace headrace::comch {
namespace {

constexpr std::size_t listener_slot = Channel::max_links;
/// The most clients, or messages of one link, to a poll, so that no peer starves the rest.
constexpr std::size_t burst = 16;
/// A listener stays ready while the process is out of descriptors, so it is tried by the clock.
constexpr std::chrono::milliseconds accept_retry{100};

/// The slot is the remainder by `max_links`.
Connection new_connection(std::size_t slot) noexcept {
  static std::atomic<std::uint64_t> connections{0};
  return Connection{++connections * Channel::max_links + slot};
}

Status send_answer(const detail::Descriptor& socket, Answer answer) noexcept {
  return send_packet(socket.get(), std::as_bytes(std::span{&answer, 1}));
}

Status receive_answer(const detail::Descriptor& socket) noexcept {
  Answer answer{};
  const Packet packet = receive_packet(socket.get(), std::as_writable_bytes(std::span{&answer, 1}));
  if (packet.status != Status::ok) return packet.status;
  if (packet.size_bytes != sizeof answer) return Status::corrupt_data;
  if (answer == Answer::other_user) return Status::access_denied;
  if (answer == Answer::full) return Status::queue_full;
  return answer == Answer::welcome ? Status::ok : Status::corrupt_data;
}

[[noreturn]] void cannot_watch() {
  throw SetupError(
      fmt::format("cannot watch a channel's sockets: {}; check `ulimit -n`", detail::error_text()));
}

}  // namespace

Channel::Channel(Device device, std::string_view name, const Config& config, bool serves)
    : device_(std::move(device)),
      name_(name),
      config_(config),
      serves_(serves),
      epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) cannot_watch();
  links_.resize(serves ? config.max_clients : 1);
  message_.resize(max_message_bytes);
  open();
}

void Channel::open() {
  if (serves_) {
    detail::Descriptor listener = listen_at(name_);
    if (!watch(EPOLL_CTL_ADD, listener.get(), listener_slot, false)) cannot_watch();
    listener_ = std::move(listener);
    return;
  }
  detail::Descriptor socket = connect_to(name_, config_.allow_other_users);
  if (!adopt(links_.front(), socket, peer_of(socket.get()))) cannot_watch();
  links_.front().awaits_welcome = true;
}

void Channel::abandon() noexcept {
  listener_ = {};
  next_accept_ = Clock::time_point::max();
  for (Link& link : links_) close(link, Status::cancelled);
}

void Channel::disconnect(Connection connection) noexcept {
  if (Link* const link = find(connection)) close(*link, Status::cancelled);
}

Channel::Events& Channel::change_events() noexcept {
  links_need_service_ = tasks_may_advance_ = true;
  return events_;
}

// Room to write is watched only while a send waits, or each message that the peer took would wake
// the engine.
bool Channel::watch(int operation, int socket, std::size_t slot, bool for_writing) noexcept {
  epoll_event event{.events = EPOLLIN | EPOLLRDHUP | EPOLLET | (for_writing ? EPOLLOUT : 0U),
                    .data = {.u64 = slot}};
  return ::epoll_ctl(epoll_.get(), operation, socket, &event) == 0;
}

/// Takes the socket, unless it fails.
bool Channel::adopt(Link& link, detail::Descriptor& socket, const Peer& peer) noexcept {
  const auto slot = static_cast<std::size_t>(&link - links_.data());
  if (!watch(EPOLL_CTL_ADD, socket.get(), slot, false)) return false;
  link = {.socket = std::move(socket), .peer = peer};
  if (serves_) link.peer.connection = new_connection(slot);
  return true;
}

void Channel::close(Link& link, Status reason) noexcept {
  if (!link.socket) return;
  link.socket = {};
  link.ending = reason;
  links_need_service_ = tasks_may_advance_ = true;
}

Channel::Link* Channel::find(Connection connection) noexcept {
  const std::size_t slot = static_cast<std::uint64_t>(connection) % max_links;
  if (slot >= links_.size()) return nullptr;
  Link& link = links_[slot];
  return link.socket && link.peer.connection == connection ? &link : nullptr;
}

/// Returns `ok` for a message. Otherwise notes that the link has none, or closes it.
Status Channel::check_message(Link& link, const Packet& packet) noexcept {
  const Status status =
      packet.size_bytes > max_message_bytes ? Status::corrupt_data : packet.status;
  if (status == Status::again) {
    link.readable = false;
  } else if (status != Status::ok) {
    close(link, status);
  }
  return status;
}

// Events past one batch keep the set readable, and are taken by the next call.
void Channel::look() noexcept {
  std::array<epoll_event, 64> events;
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
    const std::size_t slot = event.data.u64;
    if (slot == listener_slot) {
      if (listener_) next_accept_ = Clock::time_point::min();
      continue;
    }
    Link& link = links_[slot];
    if (!link.socket) continue;
    const bool ended = (event.events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    link.hung_up |= ended;
    link.readable |= ended || (event.events & EPOLLIN) != 0;
    if (!link.writable && (ended || (event.events & EPOLLOUT) != 0)) {
      link.writable = true;
      watch(EPOLL_CTL_MOD, link.socket.get(), slot, false);
    }
    links_need_service_ = tasks_may_advance_ = true;
  }
}

Clock::time_point Channel::next_service() const noexcept {
  return links_need_service_ ? Clock::time_point::min() : next_accept_;
}

// The flag is raised before each callback, so that nothing is forgotten if that throws.
std::size_t Channel::serve(const std::function<void()>& on_welcome) {
  std::size_t work = 0;
  if (std::exchange(links_need_service_, false)) {
    for (Link& link : links_) {
      if (link.socket && link.readable) {
        work += link.awaits_welcome ? read_welcome(link, on_welcome) : read_messages(link);
      }
      if (link.ending == Status::ok) continue;
      const Status reason = std::exchange(link.ending, Status::ok);
      links_need_service_ = true;
      ++work;
      if (events_.disconnect) events_.disconnect(link.peer, reason);
    }
  }
  if (next_accept_ != Clock::time_point::max() && next_accept_ <= Clock::now()) {
    work += accept_clients();
  }
  return work;
}

std::size_t Channel::accept_clients() {
  std::size_t count = 0;
  for (; count < burst && listener_; ++count) {
    detail::Descriptor socket = accept_from(listener_.get());
    if (!socket) {
      next_accept_ = errno == EAGAIN ? Clock::time_point::max() : Clock::now() + accept_retry;
      break;
    }
    const Peer peer = peer_of(socket.get());
    const auto vacant = std::ranges::find_if(
        links_, [](const Link& link) { return !link.socket && link.ending == Status::ok; });
    // A client that cannot be told has gone, and its link finds that out by reading.
    if (peer.user != ::geteuid() && !config_.allow_other_users) {
      send_answer(socket, Answer::other_user);
    } else if (vacant == links_.end() || !adopt(*vacant, socket, peer)) {
      send_answer(socket, Answer::full);
    } else {
      if (send_answer(vacant->socket, Answer::welcome) == Status::io_failed) {
        close(*vacant, Status::io_failed);
      }
      if (events_.connect) events_.connect(vacant->peer);
    }
  }
  return count;
}

std::size_t Channel::read_welcome(Link& link, const std::function<void()>& on_welcome) {
  const Status status = receive_answer(link.socket);
  if (status == Status::again) {
    link.readable = false;
    return 0;
  }
  if (status != Status::ok) {
    close(link, status);
    return 1;
  }
  link.awaits_welcome = false;
  links_need_service_ = true;
  on_welcome();
  if (events_.connect) events_.connect(link.peer);
  return 1;
}

std::size_t Channel::read_messages(Link& link) {
  if (!events_.message) {
    // Messages wait for a task, and the end of the connection waits behind them.
    if (link.hung_up) check_message(link, peek_packet(link.socket.get()));
    return 0;
  }
  std::size_t count = 0;
  for (; count < burst && link.socket && events_.message; ++count) {
    const Packet packet = receive_packet(link.socket.get(), std::span{message_});
    if (check_message(link, packet) != Status::ok) break;
    links_need_service_ = true;
    events_.message(link.peer, std::span{message_}.first(packet.size_bytes));
  }
  return count;
}

}  // namespace headrace::comch
