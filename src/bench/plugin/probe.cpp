#include "bench/plugin/probe.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>

#include "bench/plugin/discovery.hpp"
#include "bench/plugin/probe_words.hpp"
#include "core/arithmetic.hpp"
#include "core/system.hpp"
#include "headrace/core/engine.hpp"

namespace headrace::bench::plugin {
namespace {

constexpr std::chrono::seconds start_up_limit{120};
constexpr int poll_ms = 20;
constexpr std::size_t max_record_bytes = 4 * detail::mib;

/// The probe, in a session of its own so that all that it starts can be ended with it. It is a new
/// program, since threads and CUDA do not survive a fork.
class Child {
 public:
  explicit Child(Words arguments) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) refuse(errno);
    channel_ = detail::Descriptor{ends[0]};
    const detail::Descriptor theirs{ends[1]};

    arguments.insert(arguments.begin(), beside_library("headrace/plugin-probe"));
    std::vector<char*> pointers;
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    pointers.push_back(nullptr);

    posix_spawn_file_actions_t files{};
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, theirs.get(), probe_descriptor);
    ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    // What a plug-in prints must not get into a report.
    ::posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
    posix_spawnattr_t attributes{};
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    const int code =
        ::posix_spawn(&id_, pointers.front(), &files, &attributes, pointers.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&files);
    if (code != 0) refuse(code);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    // The child is reaped only now, so its number cannot have gone to another process.
    ::kill(-id_, SIGKILL);
    while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  /// Empty if the child ends first, or `deadline` passes.
  std::optional<Words> next_record(Clock::time_point deadline) {
    while (unread_.find(record_end) == std::string::npos) {
      // Asked before reading, so that its last words are not missed.
      const bool over = ending() || Clock::now() > deadline;
      if (!read_some(over ? 0 : poll_ms) && over) return std::nullopt;
      if (unread_.size() > max_record_bytes) return std::nullopt;
    }
    Words words(1);
    const std::size_t end = unread_.find(record_end);
    for (const char letter : std::string_view{unread_}.substr(0, end)) {
      if (letter == word_end) {
        words.emplace_back();
      } else {
        words.back() += letter;
      }
    }
    unread_.erase(0, end + 1);
    return words;
  }

  /// How it ended, if it has. The end of the channel does not say: a plug-in may have forked.
  std::optional<siginfo_t> ending() const {
    siginfo_t info{};
    const int result = ::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT);
    return result != 0 || info.si_pid != 0 ? std::optional{info} : std::nullopt;
  }

 private:
  [[noreturn]] static void refuse(int code) {
    throw SetupError(fmt::format("cannot start {}: {}; check the installation, and `ulimit -a`",
                                 beside_library("headrace/plugin-probe"),
                                 detail::error_text(code)));
  }

  bool read_some(int wait_ms) {
    pollfd readable{channel_.get(), POLLIN};
    if (::poll(&readable, 1, wait_ms) <= 0) return false;
    std::array<char, 4096> bytes{};
    const ssize_t count = ::read(channel_.get(), bytes.data(), bytes.size());
    if (count > 0) unread_.append(bytes.data(), count);
    if (count == 0) channel_ = {};  // Polling no descriptor only sleeps.
    return count > 0;
  }

  detail::Descriptor channel_;
  pid_t id_ = 0;
  std::string unread_;
};

Fault explain_silence(const Phase& phase, const std::optional<siginfo_t>& ending) {
  if (!ending) {
    return {phase.layer, "hang",
            fmt::format("{} did not end within {} ms; look for a wait that never ends, or allow "
                        "more time",
                        phase.what, phase.limit.count())};
  }
  if (ending->si_code == CLD_KILLED || ending->si_code == CLD_DUMPED) {
    return {phase.layer, "crash",
            fmt::format("signal {} ({}) came during {}; to see where, run it under gdb with `set "
                        "follow-fork-mode child`",
                        ending->si_status, ::strsignal(ending->si_status), phase.what)};
  }
  return {phase.layer, "exit",
          fmt::format("the process exited with {} during {}; return an error in place of exit()",
                      ending->si_status, phase.what)};
}

template <typename Answer>
Answer ask(Words arguments) {
  Child child{std::move(arguments)};
  Phase phase{Layer::load, "the probe's start", start_up_limit};
  while (const std::optional<Words> record = child.next_record(Clock::now() + phase.limit)) {
    WordReader reader{*record};
    const auto kind = reader.read<std::string>();
    if (kind == "answer") return reader.read<Answer>();
    if (kind == "refusal") throw SetupError(reader.read<std::string>());
    if (kind == "fault") {
      const Layer layer = std::min(reader.read<Layer>(), Layer::call);
      const auto cause = reader.read<std::string>();
      throw Fault(layer, cause, reader.read<std::string>());
    }
    phase = reader.read<Phase>();
  }
  throw explain_silence(phase, child.ending());
}

}  // namespace

Description describe(const std::string& path, std::chrono::milliseconds timeout) {
  return ask<Description>(to_words(path, timeout));
}

Tally smoke(const std::string& path, const std::string& device, Settings settings) {
  if (settings.queues != 0) {
    settings.job_bytes = std::min(settings.job_bytes, max_loopback_packet_bytes);
  }
  return ask<Tally>(to_words(path, settings.timeout, device, settings));
}

}  // namespace headrace::bench::plugin
