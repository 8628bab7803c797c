#include <openssl/evp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <random>

#include "core/system.hpp"
#include "headrace/tasks/aes_gcm.hpp"
#include "headrace/tasks/comch.hpp"
#include "headrace/tasks/sha.hpp"
#include "tasks.hpp"
#include "tasks/openssl.hpp"

namespace headrace::bench {
namespace {

using detail::OpenSsl;

constexpr int tag_bytes = aes_gcm::full_tag_bytes;

/// Registered memory, with what OpenSSL and the checks need of it.
struct Block {
  explicit Block(std::size_t size_bytes)
      : region(Region::allocate(size_bytes, open_device("cpu"), MemoryKind::host)) {}

  unsigned char* data() const { return reinterpret_cast<unsigned char*>(buffer.data()); }

  void check_and_spoil(const Block& expected, std::string_view what) const {
    require(std::memcmp(data(), expected.data(), expected.buffer.size_bytes()) == 0, what);
    std::memset(data(), 0, buffer.size_bytes());
  }

  Region region;
  Buffer buffer = region.buffer();
};

Block random_block(std::size_t size_bytes) {
  const Block block{size_bytes};
  std::mt19937_64 random{size_bytes};
  std::generate_n(block.data(), size_bytes, [&] { return static_cast<unsigned char>(random()); });
  return block;
}

void compare_sha(const char* name, sha::Algorithm algorithm) {
  const Block message = random_block(job_bytes);
  const Block digest{sha::digest_bytes(algorithm)};
  const Block expected{sha::digest_bytes(algorithm)};
  const OpenSsl<EVP_MD> method{::EVP_MD_fetch(nullptr, name, nullptr)};
  const OpenSsl<EVP_MD_CTX> state{::EVP_MD_CTX_new()};
  const auto directly = [&](const Block& to) {
    require(::EVP_DigestInit_ex2(state.get(), method.get(), nullptr) == 1 &&
                ::EVP_DigestUpdate(state.get(), message.data(), job_bytes) == 1 &&
                ::EVP_DigestFinal_ex(state.get(), to.data(), nullptr) == 1,
            name);
  };
  directly(expected);

  Engine engine;
  sha::Context context{engine, open_device("cpu")};
  sha::Hash hash{algorithm, message.buffer, digest.buffer};
  compare(
      name, [&] { run_task(context, hash); }, [&] { directly(digest); },
      [&] { digest.check_and_spoil(expected, name); });
}

/// OpenSSL in one direction, with the key set once.
class DirectGcm {
 public:
  DirectGcm(const char* name, const Block& key, const Block& iv, bool encrypts)
      : iv_(iv.data()), encrypts_(encrypts) {
    const OpenSsl<EVP_CIPHER> method{::EVP_CIPHER_fetch(nullptr, name, nullptr)};
    require(::EVP_CipherInit_ex2(state_.get(), method.get(), key.data(), nullptr, encrypts ? 1 : 0,
                                 nullptr) == 1,
            name);
  }

  void run(const Block& from, const Block& to, const Block& tag) const {
    EVP_CIPHER_CTX* const state = state_.get();
    const auto control = [&](int command) {
      return ::EVP_CIPHER_CTX_ctrl(state, command, tag_bytes, tag.data()) == 1;
    };
    int written = 0;
    require(::EVP_CipherInit_ex2(state, nullptr, nullptr, iv_, -1, nullptr) == 1 &&
                ::EVP_CipherUpdate(state, to.data(), &written, from.data(), job_bytes) == 1 &&
                (encrypts_ || control(EVP_CTRL_AEAD_SET_TAG)) &&
                ::EVP_CipherFinal_ex(state, to.data(), &written) == 1 &&
                (!encrypts_ || control(EVP_CTRL_AEAD_GET_TAG)),
            "OpenSSL's GCM");
  }

 private:
  OpenSsl<EVP_CIPHER_CTX> state_{::EVP_CIPHER_CTX_new()};
  const unsigned char* iv_;
  bool encrypts_;
};

// The IV repeats, which is harmless only because the message does too.
void compare_gcm(const char* name, std::size_t key_bytes) {
  const Block secret = random_block(key_bytes);
  const Block iv = random_block(aes_gcm::max_iv_bytes);
  const Block plain = random_block(job_bytes);
  const Block sealed{job_bytes};
  const Block sealed_tag{tag_bytes};
  const Block output{job_bytes};
  const Block output_tag{tag_bytes};
  const DirectGcm encrypting{name, secret, iv, true};
  const DirectGcm decrypting{name, secret, iv, false};
  encrypting.run(plain, sealed, sealed_tag);

  Engine engine;
  aes_gcm::Context context{engine, open_device("cpu")};
  const aes_gcm::Key key{{secret.buffer.data(), key_bytes}};
  const aes_gcm::Iv vector{std::span{iv.buffer.data(), iv.buffer.size_bytes()}};
  aes_gcm::Encrypt encrypt{key, vector, plain.buffer, output.buffer, output_tag.buffer};
  compare(
      fmt::format("{} encrypt", name), [&] { run_task(context, encrypt); },
      [&] { encrypting.run(plain, output, output_tag); },
      [&] {
        output.check_and_spoil(sealed, "the ciphertext");
        output_tag.check_and_spoil(sealed_tag, "the tag");
      });
  aes_gcm::Decrypt decrypt{key, vector, sealed.buffer, output.buffer, sealed_tag.buffer};
  compare(
      fmt::format("{} decrypt", name), [&] { run_task(context, decrypt); },
      [&] { decrypting.run(sealed, output, sealed_tag); },
      [&] { output.check_and_spoil(plain, "the plaintext"); });
}

// Both ends are on this thread, so a job is one send and one receive, with no wait between them.
void compare_comch() {
  const Block message = random_block(job_bytes);
  const Block output{comch::max_message_bytes};
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()) == 0, "socketpair");
  const detail::Descriptor sender{ends[0]};
  const detail::Descriptor receiver{ends[1]};
  const auto directly = [&] {
    require(::send(sender.get(), message.data(), job_bytes, MSG_NOSIGNAL) == job_bytes &&
                ::recv(receiver.get(), output.data(), comch::max_message_bytes, 0) == job_bytes,
            "a bare message");
  };

  const Device device = open_device("cpu");
  const std::string name = fmt::format("bench-{}", ::getpid());
  Engine engine;
  comch::Server server{engine, device, name};
  comch::Client client{engine, device, name};
  comch::Send send{message.buffer};
  comch::Receive receive{output.buffer};
  server.on_connect([&](const comch::Peer& peer) { send.connection = peer.connection; });
  engine.run_until([&] { return client.state() != ContextState::starting; });
  compare(
      "comch, posted buffer",
      [&] {
        server.submit(send);
        run_task(client, receive);
      },
      directly, [&] { output.check_and_spoil(message, "the message"); });

  // The channel's own buffer holds the message, and still does when the turn ends.
  std::span<const std::byte> heard;
  bool arrived = false;
  client.on_message([&](const comch::Peer& /*peer*/, std::span<const std::byte> bytes) {
    heard = bytes;
    arrived = true;
  });
  compare(
      "comch, event",
      [&] {
        arrived = false;
        server.submit(send);
        while (!arrived) engine.poll();
      },
      directly,
      [&] {
        if (!heard.empty()) output.buffer.write(std::exchange(heard, {}));
        output.check_and_spoil(message, "the message");
        ++*message.data();  // What the channel still holds is now wrong.
      });
}

}  // namespace

void compare_crypto() {
  compare_sha("SHA-1", sha::Algorithm::sha1);
  compare_sha("SHA-256", sha::Algorithm::sha256);
  compare_sha("SHA-512", sha::Algorithm::sha512);
  compare_gcm("AES-128-GCM", 16);
  compare_gcm("AES-256-GCM", 32);
  compare_comch();
}

}  // namespace headrace::bench
