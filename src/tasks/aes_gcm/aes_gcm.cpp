#include "headrace/tasks/aes_gcm.hpp"

#include <openssl/crypto.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "core/host_executor.hpp"
#include "tasks/destination.hpp"
#include "tasks/openssl.hpp"

namespace headrace::aes_gcm {
namespace {

using detail::ChainCursor;
using detail::overlap;

/// OpenSSL takes a size as an int.
constexpr std::size_t max_call_bytes = std::size_t{1} << 30;

const unsigned char* octets(const std::byte* bytes) noexcept {
  return reinterpret_cast<const unsigned char*>(bytes);
}

bool in_place(const Task& task, std::size_t bytes) noexcept {
  ChainCursor source{task.source};
  ChainCursor destination{task.destination};
  return detail::for_each_piece(
      source, destination, bytes,
      [](const std::byte* from, const std::byte* to, std::size_t /*piece*/) { return from == to; });
}

bool buffers_collide(const Task& task, std::size_t bytes) noexcept {
  if (task.kind() == Task::Kind::encrypt &&
      (overlap(task.tag, task.source) || overlap(task.tag, task.associated_data))) {
    return true;
  }
  return overlap(task.destination, task.tag) || overlap(task.destination, task.associated_data) ||
         detail::segments_collide(task.destination) ||
         (!in_place(task, bytes) && overlap(task.destination, task.source));
}

Status check(const Task& task, std::size_t bytes, const Device& device) noexcept {
  const std::size_t tag_bytes = task.tag.size_bytes();
  if (task.key == nullptr || task.iv.bytes().empty() ||
      (tag_bytes != short_tag_bytes && tag_bytes != full_tag_bytes)) {
    return Status::invalid_argument;
  }
  const bool writes_tag = task.kind() == Task::Kind::encrypt;
  for (const Status status :
       {task.source.check(device, Access::read_only),
        task.associated_data.check(device, Access::read_only),
        task.destination.check(device, Access::read_write),
        task.tag.check(device, writes_tag ? Access::read_write : Access::read_only)}) {
    if (status != Status::ok) return status;
  }
  if (bytes > max_message_bytes) return Status::too_large;
  if (task.destination.size_bytes() < bytes) return Status::destination_too_small;
  return buffers_collide(task, bytes) ? Status::invalid_argument : Status::ok;
}

void wipe(const Chain& chain, std::size_t bytes) noexcept {
  for (const Buffer& segment : chain.segments()) {
    const std::size_t piece = std::min(bytes, segment.size_bytes());
    if (piece != 0) std::memset(segment.data(), 0, piece);
    bytes -= piece;
  }
}

/// One size of key in one direction. It keeps the schedule of the key that it was given last.
class Cipher {
 public:
  Cipher(const char* name, Task::Kind kind) : encrypts_(kind == Task::Kind::encrypt) {
    const detail::OpenSsl<EVP_CIPHER> method{::EVP_CIPHER_fetch(nullptr, name, nullptr)};
    detail::require_openssl(method && context_ &&
                                ::EVP_CipherInit_ex2(context_.get(), method.get(), nullptr, nullptr,
                                                     encrypts_ ? 1 : 0, nullptr) == 1,
                            name);
  }

  Status run(const Task& task, std::size_t bytes, const std::byte* key,
             std::uint64_t key_serial) noexcept {
    if (!begin(key, key_serial, task.iv.bytes())) return detail::openssl_failed();
    for (const Buffer& segment : task.associated_data.segments()) {
      if (!update(segment.data(), nullptr, segment.size_bytes())) return detail::openssl_failed();
    }
    ChainCursor source{task.source};
    ChainCursor destination{task.destination};
    if (!detail::for_each_piece(source, destination, bytes,
                                [this](auto... piece) { return update(piece...); })) {
      return detail::openssl_failed();
    }
    if (encrypts_) {
      const bool done = finish() && control(EVP_CTRL_AEAD_GET_TAG, task.tag);
      return done ? Status::ok : detail::openssl_failed();
    }
    if (!control(EVP_CTRL_AEAD_SET_TAG, task.tag)) return detail::openssl_failed();
    if (finish()) return Status::ok;
    ::ERR_clear_error();
    return Status::authentication_failed;
  }

 private:
  bool begin(const std::byte* key, std::uint64_t key_serial,
             std::span<const std::byte> iv) noexcept {
    const bool same_key = std::exchange(key_serial_, 0) == key_serial;
    if (std::exchange(iv_bytes_, 0) != iv.size() &&
        ::EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_IVLEN, static_cast<int>(iv.size()),
                              nullptr) != 1) {
      return false;
    }
    if (::EVP_CipherInit_ex2(context_.get(), nullptr, same_key ? nullptr : octets(key),
                             octets(iv.data()), encrypts_ ? 1 : 0, nullptr) != 1) {
      return false;
    }
    key_serial_ = key_serial;
    iv_bytes_ = iv.size();
    return true;
  }

  /// With no `to`, the bytes are associated data.
  bool update(const std::byte* from, std::byte* to, std::size_t bytes) noexcept {
    for (std::size_t done = 0; done < bytes; done += max_call_bytes) {
      const int piece = static_cast<int>(std::min(bytes - done, max_call_bytes));
      auto* const out = to == nullptr ? nullptr : reinterpret_cast<unsigned char*>(to + done);
      int written = 0;
      if (::EVP_CipherUpdate(context_.get(), out, &written, octets(from + done), piece) != 1) {
        return false;
      }
    }
    return true;
  }

  bool finish() noexcept {
    unsigned char nothing = 0;  // GCM holds no bytes back.
    int written = 0;
    return ::EVP_CipherFinal_ex(context_.get(), &nothing, &written) == 1;
  }

  bool control(int command, const Buffer& tag) noexcept {
    return ::EVP_CIPHER_CTX_ctrl(context_.get(), command, static_cast<int>(tag.size_bytes()),
                                 tag.data()) == 1;
  }

  detail::OpenSsl<EVP_CIPHER_CTX> context_{::EVP_CIPHER_CTX_new()};
  bool encrypts_;
  // What the context is set up for, or 0 if that is unknown.
  std::uint64_t key_serial_ = 0;
  std::size_t iv_bytes_ = 0;
};

std::uint64_t new_serial() noexcept {
  static std::atomic<std::uint64_t> keys{0};
  return ++keys;
}

}  // namespace

class Worker final : public detail::HostWorkerOf<Worker, Task> {
 public:
  explicit Worker(Device device) : device_(std::move(device)) {}

  Status run_one(Task& task) noexcept {
    task.written_bytes = 0;
    const std::size_t bytes = task.source.size_bytes();
    if (const Status status = check(task, bytes, device_); status != Status::ok) return status;

    const Key& key = *task.key;
    auto& ciphers = task.kind() == Task::Kind::encrypt ? encrypting_ : decrypting_;
    const Status status =
        ciphers[key.size_bytes() == 16 ? 0 : 1].run(task, bytes, key.bytes_.data(), key.serial_);
    if (status == Status::ok) {
      task.written_bytes = bytes;
    } else if (task.kind() == Task::Kind::decrypt) {
      wipe(task.destination, bytes);
    }
    return status;
  }

  Chain output(const headrace::Task& done) const noexcept override {
    const auto& task = static_cast<const Task&>(done);
    if (task.written_bytes == 0 && task.kind() == Task::Kind::encrypt) return task.tag;
    return detail::first_written(task.destination, task.written_bytes);
  }

 private:
  static std::array<Cipher, 2> both_sizes(Task::Kind kind) {
    return {Cipher{"AES-128-GCM", kind}, Cipher{"AES-256-GCM", kind}};
  }

  Device device_;
  std::array<Cipher, 2> encrypting_ = both_sizes(Task::Kind::encrypt);
  std::array<Cipher, 2> decrypting_ = both_sizes(Task::Kind::decrypt);
};

Key::Key(std::span<const std::byte> bytes) : size_bytes_(bytes.size()), serial_(new_serial()) {
  if (size_bytes_ != 16 && size_bytes_ != 32) {
    throw SetupError(
        fmt::format("cannot make an AES key: it has {} bytes; give 16 or 32", size_bytes_));
  }
  std::ranges::copy(bytes, bytes_.begin());
}

Key::~Key() { ::OPENSSL_cleanse(bytes_.data(), bytes_.size()); }

Context::Context(Engine& engine, const Device& device, const Config& config)
    : TaskContext(engine, device, config.depth,
                  detail::make_host_executor(device, Capability::aes_gcm,
                                             [&] { return std::make_unique<Worker>(device); })) {}

}  // namespace headrace::aes_gcm
