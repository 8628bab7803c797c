#include "transports/feed.hpp"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <stdexcept>
#include <thread>
#include <vector>

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t max_lead_packets = 32;

std::vector<std::string> send_command(const Feed::Plan& plan) {
  std::vector<std::string> words{
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("headrace"), "send",
      plan.destination, "--layout", plan.layout_path};
  const auto add = [&](const char* flag, const auto& value) {
    words.insert(words.end(), {flag, fmt::to_string(value)});
  };
  const SenderOptions& options = plan.options;
  if (options.count) add("--count", *options.count);
  if (options.gbps) add("--rate", fmt::format("{:.9f}", *options.gbps));
  if (options.input) add("--input", *options.input);
  add("--drop", options.faults.drop);
  add("--duplicate", options.faults.duplicate);
  add("--reorder", options.faults.reorder);
  add("--reorder-distance", options.faults.reorder_distance);
  add("--seed", options.faults.seed);
  return words;
}

}  // namespace

Feed::Feed(const Bed& bed, const BedTraits& traits, Plan plan)
    : plan_(std::move(plan)), thread_(std::async(std::launch::async, [this, &bed, traits] {
        bed.as_sender([&] { traits.sender_is_process ? send_from_process() : send_here(traits); });
      })) {}

Feed::~Feed() {
  abandoned_ = true;
  if (thread_.valid()) thread_.wait();
}

bool Feed::finished() {
  if (thread_.valid() && thread_.wait_for(0s) == std::future_status::ready) thread_.get();
  return finished_;
}

void Feed::send_here(const BedTraits& traits) {
  Sender sender{plan_.destination, load_layout(plan_.layout_path), plan_.options};
  while (!abandoned_ && !finished_) {
    if (plan_.follows_receiver && sender.stats().sent > acknowledged_ + max_lead_packets) {
      std::this_thread::sleep_for(1ms);
    } else {
      // A deadline that has passed gives one burst.
      finished_ = sender.run(Clock::now() + (plan_.follows_receiver ? 0ms : 5ms));
    }
  }
  while (!abandoned_ && !traits.ends_with_sender) std::this_thread::sleep_for(1ms);
}

void Feed::send_from_process() {
  std::vector<std::string> words = send_command(plan_);
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t word = 0; word < words.size(); ++word) arguments[word] = words[word].data();
  pid_t process = 0;
  if (::posix_spawn(&process, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0) {
    throw std::runtime_error("cannot start " + words[0]);
  }
  int status = 0;
  while (::waitpid(process, &status, WNOHANG) == 0) {
    if (abandoned_) ::kill(process, SIGKILL);
    std::this_thread::sleep_for(1ms);
  }
  if (status != 0) throw std::runtime_error(fmt::format("`{}` failed", fmt::join(words, " ")));
  finished_ = true;
}

}  // namespace headrace::test
