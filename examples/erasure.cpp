// Protects four blocks with two more, loses two of the six, and recovers them.

#include <array>
#include <headrace/tasks/erasure.hpp>
#include <iostream>
#include <string>

int main() try {
  using namespace headrace;
  const std::string text = "north...east....south...west....";
  std::string stripe = text + std::string(16, ' ');

  const Device device = open_device(Capability::erasure);
  const Region region{std::as_writable_bytes(std::span{stripe}), device};
  std::array<Buffer, 6> blocks;
  for (std::size_t index = 0; index < 6; ++index) blocks[index] = region.buffer(8 * index, 8);
  const erasure::Code code{4, 2};
  Engine engine;
  erasure::Context context{engine, device};

  erasure::Create create{code, std::span{blocks}.first(4), std::span{blocks}.last(2)};
  context.submit(create);
  engine.run_until([&] { return create.done(); });

  const std::array<std::size_t, 2> missing{0, 2};
  for (const std::size_t index : missing) stripe.replace(8 * index, 8, "????????");
  erasure::Recover recover{code, blocks, missing};
  context.submit(recover);
  engine.run_until([&] { return recover.done(); });

  std::cout << stripe.substr(0, text.size()) << '\n';
  return recover.status() == Status::ok && stripe.starts_with(text) ? 0 : 1;
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
