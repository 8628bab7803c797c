// A channel's tasks. A link that has made one task wait stays that way for the rest of the pass, so
// no later task overtakes it.

#include <sys/epoll.h>

#include "tasks/comch/channel.hpp"
#include "tasks/destination.hpp"

namespace headrace::comch {

std::size_t Channel::launch(std::span<headrace::Task* const> tasks) noexcept {
  tasks_may_advance_ = true;
  return tasks.size();
}

std::size_t Channel::reap(std::span<headrace::Task* const> tasks) noexcept {
  tasks_may_advance_ = false;
  ++pass_;
  for (headrace::Task* const task : tasks) {
    const Status status = attempt(static_cast<Task&>(*task));
    if (status != Status::again) set_outcome(*task, status);
  }
  return 0;
}

// The context wakes the engine by `descriptor()`.
Clock::time_point Channel::prepare_to_sleep(Engine& /*engine*/) noexcept {
  return tasks_may_advance_ ? Clock::time_point::min() : Clock::time_point::max();
}

Chain Channel::output(const headrace::Task& task) const noexcept {
  if (static_cast<const Task&>(task).kind() == Task::Kind::send) return {};
  const auto& received = static_cast<const Receive&>(task);
  return detail::first_written(received.destination, received.message_bytes);
}

Status Channel::check(const Task& task) const noexcept {
  if (serves_ == (task.connection == Connection::server)) return Status::invalid_argument;
  if (task.kind() == Task::Kind::send) {
    const Chain& source = static_cast<const Send&>(task).source;
    if (source.size_bytes() > max_message_bytes) return Status::too_large;
    return source.check(device_, Access::read_only);
  }
  const Chain& destination = static_cast<const Receive&>(task).destination;
  if (const Status status = destination.check(device_, Access::read_write); status != Status::ok) {
    return status;
  }
  return events_.message || detail::segments_collide(destination) ? Status::invalid_argument
                                                                  : Status::ok;
}

Status Channel::attempt(Task& task) noexcept {
  const bool sends = task.kind() == Task::Kind::send;
  if (!sends) static_cast<Receive&>(task).message_bytes = 0;
  if (const Status status = check(task); status != Status::ok) return status;
  Link* const link = find(task.connection);
  if (link == nullptr) return Status::peer_gone;

  const Status status =
      sends ? send(*link, static_cast<Send&>(task)) : receive(*link, static_cast<Receive&>(task));
  if (status != Status::again) return status;
  // Each link has its share of the queue, so one that is stuck cannot crowd the others out.
  if (std::exchange(link->pass, pass_) != pass_) link->waiting_tasks = 0;
  return ++link->waiting_tasks > config_.depth ? Status::queue_full : Status::again;
}

Status Channel::send(Link& link, const Send& task) noexcept {
  if (!link.writable) return Status::again;
  const Status status = send_packet(link.socket.get(), task.source);
  if (status != Status::again) return status;
  const auto slot = static_cast<std::size_t>(&link - links_.data());
  if (!watch(EPOLL_CTL_MOD, link.socket.get(), slot, true)) return Status::io_failed;
  link.writable = false;
  return Status::again;
}

Status Channel::receive(Link& link, Receive& task) noexcept {
  if (!link.readable) return Status::again;
  if (const std::size_t room = task.destination.size_bytes(); room < max_message_bytes) {
    const Packet next = peek_packet(link.socket.get());
    if (const Status status = check_message(link, next); status != Status::ok) return status;
    if (next.size_bytes > room) {
      task.message_bytes = next.size_bytes;
      return Status::destination_too_small;
    }
  }
  const Packet packet = receive_packet(link.socket.get(), task.destination);
  if (const Status status = check_message(link, packet); status != Status::ok) return status;
  task.message_bytes = packet.size_bytes;
  links_need_service_ |= link.hung_up;  // That may have been its last message.
  return Status::ok;
}

}  // namespace headrace::comch
