// Encrypts a message in place with AES-256-GCM and decrypts it, then sees a changed one refused.

#include <sys/random.h>

#include <array>
#include <headrace/tasks/aes_gcm.hpp>
#include <iostream>
#include <string>

int main() try {
  using namespace headrace;
  std::array<std::byte, 32> secret{};
  std::array<std::byte, 12> iv{};  // A new one for each message.
  if (::getentropy(secret.data(), secret.size()) != 0 || ::getentropy(iv.data(), iv.size()) != 0) {
    throw Error("the system gave no random bytes");
  }
  const aes_gcm::Key key{secret};
  const std::string original = "open the sluice at dawn";
  std::string sealed = original;
  std::string opened(original.size(), ' ');

  const Device device = open_device(Capability::aes_gcm);
  const Region message{std::as_writable_bytes(std::span{sealed}), device};
  const Region result{std::as_writable_bytes(std::span{opened}), device};
  const Region tag = Region::allocate(aes_gcm::full_tag_bytes, device, MemoryKind::host);
  Engine engine;
  aes_gcm::Context context{engine, device};
  const auto run = [&](aes_gcm::Task& task) {
    context.submit(task);
    engine.run_until([&] { return task.done(); });
    std::cout << to_string(task.status()) << '\n';
    return task.status();
  };

  aes_gcm::Encrypt encrypt{key, iv, message.buffer(), message.buffer(), tag.buffer()};
  aes_gcm::Decrypt decrypt{key, iv, message.buffer(), result.buffer(), tag.buffer()};
  if (run(encrypt) != Status::ok || run(decrypt) != Status::ok || opened != original) return 1;
  sealed[0] ^= 1;
  return run(decrypt) == Status::authentication_failed ? 0 : 1;
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
