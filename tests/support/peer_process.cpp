#include "support/peer_process.hpp"

#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace headrace::test {

void Link::send(const ExportDescriptor& descriptor) const {
  if (::send(socket_.get(), descriptor.data(), descriptor.size(), MSG_NOSIGNAL) < 0) {
    throw std::runtime_error("the other process has gone");
  }
}

ExportDescriptor Link::receive() const {
  ExportDescriptor descriptor;
  if (::recv(socket_.get(), descriptor.data(), descriptor.size(), 0) <= 0) {
    throw std::runtime_error("the other process has gone");
  }
  return descriptor;
}

PeerProcess::PeerProcess(const std::function<void(const Link&)>& role) {
  if (std::getenv("HEADRACE_TEST_PEER") != nullptr) {
    socket_ = detail::Descriptor{STDIN_FILENO};
    try {
      role(*this);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "in the peer: " << error.what();
    }
    std::fflush(nullptr);
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  }

  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::runtime_error("cannot make a socket pair");
  }
  socket_ = detail::Descriptor{ends[0]};
  const detail::Descriptor theirs{ends[1]};

  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string filter = std::string{"--gtest_filter="} + test.test_suite_name() + "." + test.name();
  std::string brief = "--gtest_brief=1";
  std::string marker = "HEADRACE_TEST_PEER=1";
  std::array<char*, 4> arguments{program.data(), filter.data(), brief.data()};
  std::vector<char*> environment{marker.data()};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view{*entry}.starts_with("GTEST_")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  const int error = ::posix_spawn(&process_, program.c_str(), &actions, nullptr, arguments.data(),
                                  environment.data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + program);
}

bool PeerProcess::passed() {
  int status = -1;
  if (process_ != 0) ::waitpid(std::exchange(process_, 0), &status, 0);
  return status == 0;
}

void PeerProcess::kill() noexcept {
  if (process_ == 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(std::exchange(process_, 0), nullptr, 0);
}

void PeerProcess::suspend() const noexcept {
  if (process_ == 0) return;
  ::kill(process_, SIGSTOP);
  ::waitpid(process_, nullptr, WUNTRACED);
}

}  // namespace headrace::test
