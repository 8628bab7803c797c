#include "net/tcp/frame_reader.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/arithmetic.hpp"

namespace headrace::net::tcp {
namespace {

// Enough to hide the call's cost, and little enough to be in the cache when it is placed.
constexpr std::size_t usual_read_bytes = 256 * detail::kib;

}  // namespace

FrameReader::FrameReader(const Device& device, std::size_t pool_bytes, std::size_t frame_bytes)
    : frame_bytes_(frame_bytes),
      read_bytes_(std::max(detail::round_down(usual_read_bytes, frame_bytes), frame_bytes)),
      ring_(device, pool_bytes, frame_bytes) {}

Received FrameReader::read(int socket, std::span<Packet> packets, const Packet& model) noexcept {
  if (!has_frame()) {
    if (const Status status = fill(socket); status != Status::ok) return {status};
  }
  std::size_t count = 0;
  for (; count < packets.size() && has_frame(); ++count) {
    Packet& packet = packets[count] = model;
    if (begun_bytes_ != 0) {
      packet.head = {begun_, frame_bytes_};
      packet.token = begun_token_;
      begun_bytes_ = 0;
    } else {
      packet.head = fresh_.first(frame_bytes_);
      packet.token = ring_.claim(packet.head);
      fresh_ = fresh_.subspan(frame_bytes_);
    }
  }
  return {count != 0 ? Status::ok : Status::again, count};
}

Status FrameReader::fill(int socket) noexcept {
  if (!fresh_.empty()) {
    begun_ = fresh_.data();
    begun_bytes_ = fresh_.size();
    begun_token_ = ring_.claim({begun_, frame_bytes_});
    fresh_ = {};
  }
  const std::size_t owed_bytes = begun_bytes_ != 0 ? frame_bytes_ - begun_bytes_ : 0;
  std::span<std::byte> room = ring_.room(frame_bytes_);
  room = room.first(std::min(detail::round_down(room.size(), frame_bytes_), read_bytes_));
  if (owed_bytes == 0 && room.empty()) return Status::no_buffers;

  std::array parts{iovec{begun_ + begun_bytes_, owed_bytes}, iovec{room.data(), room.size()}};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t result = ::recvmsg(socket, &message, 0);
  if (result == 0) return Status::end_of_stream;
  if (result < 0) return errno == EAGAIN || errno == EINTR ? Status::again : Status::io_failed;

  const auto bytes = static_cast<std::size_t>(result);
  socket_emptied_ = bytes < owed_bytes + room.size();
  begun_bytes_ += std::min(bytes, owed_bytes);
  fresh_ = room.first(bytes - std::min(bytes, owed_bytes));
  return Status::ok;
}

void FrameReader::reset() noexcept {
  if (begun_bytes_ != 0) ring_.release({&begun_token_, 1});
  begun_bytes_ = 0;
  fresh_ = {};
}

}  // namespace headrace::net::tcp
