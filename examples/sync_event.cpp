// An engine sleeps until another thread has counted to three.

#include <iostream>
#include <thread>

#include "headrace/tasks/sync.hpp"

int main() try {
  const auto device = headrace::open_device(headrace::Capability::sync_event);
  const headrace::sync::Event event{device};
  headrace::Engine engine;
  headrace::sync::Context context{engine, device};
  headrace::sync::Wait wait{event, headrace::sync::at_least(3)};
  context.submit(wait);

  const std::jthread other{[&] {
    for (int step = 0; step < 3; ++step) event.add(1);
  }};
  engine.run_until([&] { return wait.done(); });

  std::cout << "the counter reached " << wait.value << '\n';
  return wait.status() == headrace::Status::ok && wait.value == 3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
