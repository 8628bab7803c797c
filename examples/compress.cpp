// Compresses text with zstd, and gets it back.

#include <headrace/tasks/compress.hpp>
#include <iostream>
#include <string>

int main() try {
  using namespace headrace;
  constexpr auto format = compress::Format::zstd;
  std::string text;
  for (int line = 0; line < 1000; ++line) text += "packet " + std::to_string(line) + " placed\n";
  std::string copy(text.size(), ' ');

  const Device device = open_device(Capability::compress);
  const Region from{std::as_writable_bytes(std::span{text}), device};
  const Region to{std::as_writable_bytes(std::span{copy}), device};
  const std::size_t room = compress::max_compressed_bytes(format, text.size());
  const Region packed = Region::allocate(room, device, MemoryKind::host);
  Engine engine;
  compress::Context context{engine, device, {.zstd_level = 9}};

  compress::Compress pack{format, from.buffer(), packed.buffer()};
  context.submit(pack);
  engine.run_until([&] { return pack.done(); });
  compress::Decompress unpack{format, pack.result(), to.buffer()};
  context.submit(unpack);
  engine.run_until([&] { return unpack.done(); });

  std::cout << text.size() << " bytes became " << pack.written_bytes << '\n';
  return unpack.status() == Status::ok && copy == text ? 0 : 1;
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
