// A server greets each client that connects. Both are in one process here, and work alike in two.

#include <unistd.h>

#include <headrace/tasks/comch.hpp>
#include <iostream>
#include <string>

int main() try {
  using namespace headrace;
  const std::string name = "example-" + std::to_string(::getpid());
  std::string greeting = "hello";
  std::string heard;

  const Device device = open_device(Capability::comch);
  const Region region{std::as_writable_bytes(std::span{greeting}), device, Access::read_only};
  Engine engine;

  comch::Server server{engine, device, name};
  comch::Send send{region.buffer()};
  server.on_connect([&](const comch::Peer& peer) {
    send.connection = peer.connection;
    server.submit(send);
  });

  comch::Client client{engine, device, name};
  client.on_message([&](const comch::Peer& peer, std::span<const std::byte> message) {
    heard.assign(reinterpret_cast<const char*>(message.data()), message.size());
    std::cout << "process " << peer.process << " says " << heard << '\n';
    client.stop();
  });

  engine.run_until([&] { return client.state() == ContextState::idle; });
  return heard == greeting ? 0 : 1;
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
