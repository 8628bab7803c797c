// Tests an error path: copies that must survive a device that fails every third task.

#include <algorithm>
#include <array>
#include <headrace/core/fault_device.hpp>
#include <headrace/tasks/dma.hpp>
#include <iostream>

int main() try {
  using namespace headrace;
  const Device device = open_device(Capability::dma);
  const Device flaky = fault_device(device, every_nth(3, {.fail_with = Status::device_failed}));

  std::array<std::byte, 16> memory{};
  std::ranges::fill_n(memory.begin(), 8, std::byte{42});
  const Region region{memory, device};
  Engine engine;
  dma::Context context{engine, flaky};

  int retries = 0;
  std::array<dma::Copy, 8> copies;
  for (std::size_t index = 0; dma::Copy & copy : copies) {
    copy = {region.buffer(index, 1), region.buffer(8 + index, 1)};
    copy.on_done([&](Task& done) {
      if (done.status() == Status::device_failed && context.submit(copy) == Status::ok) ++retries;
    });
    ++index;
  }
  context.submit(std::span{copies});
  engine.run_until([&] { return context.in_flight() == 0; });

  std::cout << "8 copies took " << retries << " retries\n";
  return retries == 3 && std::ranges::count(memory, std::byte{42}) == 16 ? 0 : 1;
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
