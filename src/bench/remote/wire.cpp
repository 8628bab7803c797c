#include "bench/remote/wire.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "headrace/core/error.hpp"

namespace headrace::bench::remote {
namespace {

constexpr std::string_view magic = "HRCP";
constexpr std::size_t header_bytes = 12;

std::string big_endian(std::uint64_t number, std::size_t size_bytes) {
  std::string bytes;
  while (size_bytes-- != 0) bytes += static_cast<char>(number >> (8 * size_bytes));
  return bytes;
}

std::uint64_t read_big_endian(std::string_view bytes) noexcept {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

}  // namespace

Message& Message::put(std::uint64_t number) {
  body_ += big_endian(number, sizeof number);
  return *this;
}

Message& Message::put(std::string_view text) {
  put(text.size()).body_ += text;
  return *this;
}

Message& Message::put(std::span<const std::byte> bytes) {
  body_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return *this;
}

std::string_view Message::next(std::uint64_t bytes) {
  if (bytes > body_.size() - read_bytes_) throw Error("a message ends before its fields do");
  return std::string_view{body_}.substr(std::exchange(read_bytes_, read_bytes_ + bytes), bytes);
}

std::uint64_t Message::number() { return read_big_endian(next(sizeof(std::uint64_t))); }

std::string Message::text() {
  std::string text{next(number())};
  std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return text;
}

void Message::read(std::span<std::byte> bytes) {
  next(bytes.size()).copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
}

void Channel::await(short events, Clock::time_point deadline) const {
  if (errno != EAGAIN && errno != EINTR) throw Error(detail::error_text());
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (left <= 0) throw Error("it was silent for too long");
  pollfd watched{.fd = socket_.get(), .events = events};
  ::poll(&watched, 1, static_cast<int>(left));
}

void Channel::send(const Message& message, Clock::time_point deadline) {
  const std::string frame = std::string{magic} + big_endian(protocol_version, 2) +
                            big_endian(static_cast<std::uint64_t>(message.kind()), 2) +
                            big_endian(message.body().size(), 4) + message.body();
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0) {
      await(POLLOUT, deadline);
    } else {
      rest.remove_prefix(count);
    }
  }
}

/// Returns how much came before the connection was closed.
std::size_t Channel::fill(std::string& bytes, Clock::time_point deadline) {
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = ::recv(socket_.get(), &bytes[filled], bytes.size() - filled, 0);
    if (count == 0) break;
    if (count < 0) {
      await(POLLIN, deadline);
    } else {
      filled += count;
    }
  }
  return filled;
}

std::optional<Message> Channel::receive(Clock::time_point deadline) {
  std::string header(header_bytes, '\0');
  const std::size_t filled = fill(header, deadline);
  if (filled == 0) return std::nullopt;
  if (filled < header_bytes || !header.starts_with(magic)) {
    throw Error("it does not speak the companion's protocol");
  }
  if (const auto version = read_big_endian(header.substr(4, 2)); version != protocol_version) {
    throw Error(
        fmt::format("the protocol's versions differ, {} and {}", version, protocol_version));
  }
  const std::uint64_t body_bytes = read_big_endian(header.substr(8, 4));
  if (body_bytes > Message::max_body_bytes) {
    throw Error(
        fmt::format("a message has {} bytes, of at most {}", body_bytes, Message::max_body_bytes));
  }
  std::string body(body_bytes, '\0');
  if (fill(body, deadline) < body_bytes) throw Error("it closed in the middle of a message");
  return Message{static_cast<Kind>(read_big_endian(header.substr(6, 2))), std::move(body)};
}

}  // namespace headrace::bench::remote
