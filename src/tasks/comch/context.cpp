#include <fmt/format.h>

#include <algorithm>

#include "tasks/comch/channel.hpp"

namespace headrace::comch {
namespace {

/// While tasks keep completing, the kernel is asked for news on only one poll in this many.
constexpr unsigned polls_per_look = 32;

/// A server has room for what may wait on every connection, and as much again as for one.
std::size_t checked_depth(const Config& config, bool serves) {
  if (serves && (config.max_clients == 0 || config.max_clients > Channel::max_links)) {
    throw SetupError(fmt::format("cannot open a channel: max_clients is {}; choose 1 to {}",
                                 config.max_clients, Channel::max_links));
  }
  const std::size_t shares = serves ? config.max_clients + 1 : 1;
  if (const std::size_t most = TaskQueue::max_depth / shares;
      config.depth == 0 || config.depth > most) {
    throw SetupError(
        fmt::format("cannot open a channel: depth is {}; choose 1 to {}", config.depth, most));
  }
  return config.depth * shares;
}

std::unique_ptr<Channel> open_channel(const Device& device, std::string_view name,
                                      const Config& config, bool serves) {
  if (device.info().kind != DeviceKind::cpu) {
    throw SetupError(
        fmt::format("{} cannot run comch tasks; open the device 'cpu'", device.name()));
  }
  checked_depth(config, serves);
  return std::make_unique<Channel>(device, name, config, serves);
}

}  // namespace

Context::Context(Engine& engine, const Device& device, std::string_view name, const Config& config,
                 bool serves)
    : TaskContext(engine, device, checked_depth(config, serves),
                  open_channel(device, name, config, serves),
                  serves ? ContextState::running : ContextState::starting) {}

// The tasks' callbacks run while this is still a channel, since they may use it as one.
Context::~Context() {
  stop();
  TaskQueue::progress();
}

Channel& Context::channel() const noexcept { return static_cast<Channel&>(executor()); }

void Context::on_connect(std::function<void(const Peer&)> callback) {
  channel().change_events().connect = std::move(callback);
}

void Context::on_message(std::function<void(const Peer&, std::span<const std::byte>)> callback) {
  channel().change_events().message = std::move(callback);
}

void Context::on_disconnect(std::function<void(const Peer&, Status)> callback) {
  channel().change_events().disconnect = std::move(callback);
}

void Context::disconnect(Connection connection) noexcept { channel().disconnect(connection); }

void Context::prepare_to_start() { channel().open(); }

std::size_t Context::progress() {
  std::size_t work = TaskQueue::progress();
  if (work == 0 || ++busy_polls_ % polls_per_look == 0) {
    channel().look();
    work += TaskQueue::progress();
  }
  work += channel().serve([this] { set_running(); });
  if (channel().lost_server() && state() != ContextState::stopping) {
    // First, so that its tasks end as `peer_gone` rather than `cancelled`.
    work += TaskQueue::progress() + 1;
    stop();
  }
  return work;
}

Clock::time_point Context::prepare_to_sleep() noexcept {
  return std::min({TaskQueue::prepare_to_sleep(), channel().next_service(),
                   wake_when_readable(channel().descriptor())});
}

}  // namespace headrace::comch
