// Hashes "abc" with SHA-256, and checks the digest against the example in FIPS 180.

#include <array>
#include <headrace/tasks/sha.hpp>
#include <iomanip>
#include <iostream>
#include <sstream>

int main() try {
  using namespace headrace;
  std::array message{'a', 'b', 'c'};
  std::array<unsigned char, 32> digest{};

  const Device device = open_device(Capability::sha);
  const Region source{std::as_writable_bytes(std::span{message}), device, Access::read_only};
  const Region result{std::as_writable_bytes(std::span{digest}), device};
  Engine engine;
  sha::Context context{engine, device};
  sha::Hash hash{sha::Algorithm::sha256, source.buffer(), result.buffer()};
  context.submit(hash);
  engine.run_until([&] { return hash.done(); });

  std::ostringstream hex;
  for (const int byte : digest) hex << std::hex << std::setw(2) << std::setfill('0') << byte;
  std::cout << to_string(hash.status()) << ": " << hex.str() << '\n';
  return hex.str() == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" ? 0 : 1;
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
