#include <algorithm>

#include "core/module.hpp"
#include "tasks/rdma/backend.hpp"

namespace headrace::rdma {

Context::Context(Engine& engine, const Device& device, std::string_view uri, const Config& config,
                 bool listens)
    : TaskContext(engine, device, config.depth,
                  dynamic_cast<Provider&>(detail::load_module("rdma"))
                      .open_session(device, uri, config, listens),
                  ContextState::starting) {}

// The tasks' callbacks run while this is still an RDMA context, since they may use it as one.
Context::~Context() {
  stop();
  TaskQueue::progress();
}

Session& Context::session() const noexcept { return static_cast<Session&>(executor()); }

void Context::register_region(const Region& region) { session().register_region(region); }

Export Context::export_region(const Region& region, const Permissions& permissions) {
  return session().export_region(region, permissions);
}

std::string Context::address() const { return session().address(); }

std::string Context::failure() const { return session().failure(); }

void Context::prepare_to_start() { session().open(); }

std::size_t Context::progress() {
  std::size_t work = session().advance();
  if (session().phase() == Phase::connected) set_running();
  // Before the stop, so that tasks end as `peer_gone` rather than `cancelled`.
  work += TaskQueue::progress();
  if (session().phase() == Phase::ended) {
    stop();
    ++work;
  }
  return work;
}

Clock::time_point Context::prepare_to_sleep() noexcept {
  return std::min(TaskQueue::prepare_to_sleep(),
                  session().arm([this](int descriptor) { return wake_when_readable(descriptor); }));
}

}  // namespace headrace::rdma
