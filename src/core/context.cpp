#include "headrace/core/context.hpp"

#include <bit>
#include <utility>

#include "headrace/core/error.hpp"

namespace headrace {

Context::Context(Engine& engine, ContextState initial)
    : engine_(engine), initial_(initial), state_(initial) {
  engine_.attach(*this);
}

Context::~Context() { engine_.detach(*this); }

void Context::stop() noexcept {
  if (state_ == ContextState::idle || state_ == ContextState::stopping) return;
  enter(ContextState::stopping);
  halt();
}

void Context::start() {
  if (state_ != ContextState::idle) {
    throw SetupError("cannot start a context that is not idle; stop it, and poll until it is");
  }
  prepare_to_start();
  enter(ContextState::starting);
  if (initial_ == ContextState::running) set_running();
}

void Context::set_running() noexcept {
  if (state_ == ContextState::starting) enter(ContextState::running);
}

void Context::on_state_change(std::function<void(ContextState)> callback) {
  on_state_change_ = std::move(callback);
}

Clock::time_point Context::wake_when_readable(int descriptor) noexcept {
  return engine_.watch(descriptor, false) ? never : at_once;
}

Clock::time_point Context::wake_when_writable(int descriptor) noexcept {
  return engine_.watch(descriptor, true) ? never : at_once;
}

// Only a poll leads from stopping to idle, and it reports first, so at most four are unreported.
void Context::enter(ContextState state) noexcept {
  state_ = state;
  if (!on_state_change_) return;
  const auto queued = (std::bit_width(unreported_) + 7) / 8;
  unreported_ |= (static_cast<std::uint64_t>(state) + 1) << (8 * queued);
}

std::size_t Context::advance() {
  std::size_t work = 0;
  const auto report = [&] {
    while (unreported_ != 0) {
      const auto entered = static_cast<ContextState>((unreported_ & 0xFF) - 1);
      unreported_ >>= 8;
      ++work;
      if (on_state_change_) on_state_change_(entered);
    }
  };
  report();
  if (state_ == ContextState::starting || state_ == ContextState::running) work += progress();
  if (state_ == ContextState::stopping) {
    report();
    while (progress() != 0) {
    }
    enter(ContextState::idle);
    ++work;
  }
  report();
  return work;
}

Clock::time_point Context::next_poll() noexcept {
  if (unreported_ != 0 || state_ == ContextState::stopping) return at_once;
  return state_ == ContextState::idle ? never : prepare_to_sleep();
}

}  // namespace headrace
