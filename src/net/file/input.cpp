#include "net/file/input.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <cstring>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace headrace::net::file {
namespace {

// Few system calls, and yet what a read brings is still in the L2 cache when it is parsed.
constexpr std::size_t chunk_bytes = 256 * detail::kib;
constexpr int pipe_bytes = detail::mib;

std::string error_words(int code) { return detail::to_lower(detail::error_text(code)); }

bool readable_within(int descriptor, int timeout_ms) noexcept {
  pollfd request{.fd = descriptor, .events = POLLIN};
  return ::poll(&request, 1, timeout_ms) > 0;
}

}  // namespace

Input::Input(const std::string& path)
    : name_(path == "-" ? "standard input" : detail::quote(path)), buffer_(chunk_bytes) {
  // Standard input is shared with other processes, so it keeps its flags and is polled instead.
  file_ = detail::Descriptor{
      path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                  : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
  struct stat status{};
  if (!file_ || ::fstat(file_.get(), &status) != 0) {
    const int code = errno;
    refuse(fmt::format("{}; check {}", error_words(code),
                       code == EACCES ? "its owner and permissions" : "the path"));
  }
  if (S_ISDIR(status.st_mode)) refuse("it is a directory; name a file in it");
  if (::isatty(file_.get()) != 0) refuse("it is a terminal; pipe a capture in, or name a file");
  const off_t position = S_ISREG(status.st_mode) ? ::lseek(file_.get(), 0, SEEK_CUR) : -1;
  // Both hints only help speed, so either may fail.
  if (position >= 0) {
    start_ = position;
    ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_SEQUENTIAL);
  } else if (S_ISFIFO(status.st_mode) && ::fcntl(file_.get(), F_GETPIPE_SZ) < pipe_bytes) {
    ::fcntl(file_.get(), F_SETPIPE_SZ, pipe_bytes);
  }
}

void Input::reserve(std::size_t record_bytes, std::size_t replay_bytes) {
  keeping_ = !start_ && replay_bytes != 0;
  // Filling it with zeros faults it in, so memory does not grow with the input.
  buffer_.resize(std::max({buffer_.size(), record_bytes, keeping_ ? end_ + replay_bytes : 0}));
}

Status Input::fill(std::size_t count) noexcept {
  while (end_ - begin_ < count) {
    if (begin_ != 0 && !keeping_) {
      std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
      end_ -= std::exchange(begin_, 0);
    }
    if (const Status status = read_some(std::min({chunk_bytes, buffer_.size() - end_, allowance_}));
        status != Status::ok) {
      return status;
    }
    skip(std::exchange(unskipped_, 0));
  }
  return Status::ok;
}

Status Input::read_some(std::size_t most_bytes) noexcept {
  if (error_ != 0) return Status::io_failed;
  if (ended_) return Status::end_of_stream;
  if (most_bytes == 0 || (!start_ && !readable_within(file_.get(), 0))) return Status::again;
  const ssize_t count = ::read(file_.get(), buffer_.data() + end_, most_bytes);
  if (count < 0) {
    if (errno == EAGAIN || errno == EINTR) return Status::again;
    error_ = errno;
    return Status::io_failed;
  }
  ended_ = count == 0;
  end_ += count;
  read_bytes_ += count;
  allowance_ -= count;
  return ended_ ? Status::end_of_stream : Status::ok;
}

Status Input::await(std::size_t count) {
  for (;;) {
    allow(count);
    const Status status = need(count);
    if (status == Status::io_failed) throw SetupError(failure());
    if (status != Status::again) return status;
    if (!readable_within(file_.get(), -1)) {
      refuse("a signal came before its first bytes; check the program that writes to it");
    }
  }
}

bool Input::wait(Clock::time_point deadline) const {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  return left > 0 && readable_within(file_.get(), static_cast<int>(left));
}

void Input::rewind() {
  if (error_ != 0) throw SetupError(failure());
  begin_ = unskipped_ = 0;
  if (std::exchange(keeping_, false)) return;
  if (::lseek(file_.get(), start_.value(), SEEK_SET) < 0) {
    refuse(fmt::format("{}; pipe it in instead", error_words(errno)));
  }
  end_ = read_bytes_ = 0;
  ended_ = false;
}

std::string Input::failure() const {
  if (error_ == 0) return {};
  return fmt::format("cannot read {} at byte {}: {}; check the file and its disk", name_,
                     read_bytes_, error_words(error_));
}

void Input::refuse(std::string_view why) const {
  throw SetupError(fmt::format("cannot read {}: {}", name_, why));
}

}  // namespace headrace::net::file
