// One process exports memory. Another imports it and writes to it, with no copy in between.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <iostream>

#include "headrace/core/export.hpp"

using namespace headrace;

namespace {

int importer(int pipe) {
  ExportDescriptor descriptor;
  if (read(pipe, descriptor.data(), sizeof descriptor) != sizeof descriptor) return 1;
  const Region region = import_region(descriptor, open_device("cpu"), Access::read_write);
  region.buffer().data()[0] = std::byte{42};
  return 0;
}

int exporter(int pipe) {
  const Region region =
      Region::allocate(4096, open_device("cpu"), MemoryKind::host, {.shareable = true});
  const Export exported{region, Access::read_write};
  if (write(pipe, exported.descriptor().data(), sizeof(ExportDescriptor)) < 0) return 1;
  wait(nullptr);
  const int value = std::to_integer<int>(region.buffer().data()[0]);
  std::cout << "the other process wrote " << value << '\n';
  return value == 42 ? 0 : 1;
}

}  // namespace

int main() try {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) return 1;
  if (child != 0) return exporter(ends[1]);
  close(ends[1]);
  return importer(ends[0]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
