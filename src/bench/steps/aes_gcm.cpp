// The check uses OpenSSL's portable GCM over single AES blocks, not the library's fused code.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "headrace/tasks/aes_gcm.hpp"

#include <fmt/format.h>
#include <openssl/aes.h>
#include <openssl/modes.h>

#include <array>
#include <new>

#include "bench/coding.hpp"
#include "bench/steps/steps.hpp"
#include "bench/steps/task_stage.hpp"
#include "core/arithmetic.hpp"

namespace headrace::bench {
namespace {

constexpr std::string_view encrypt_name = "aes_gcm::encrypt";
constexpr std::string_view decrypt_name = "aes_gcm::decrypt";

/// Nothing here is secret. Each job of a pool has an IV of its own, which it uses on every pass.
Bytes seeded_bytes(std::uint64_t seed, std::size_t size_bytes) {
  Bytes bytes(size_bytes);
  for (std::size_t at = 0; at < size_bytes; ++at) {
    bytes[at] = static_cast<std::byte>(detail::splitmix64(seed, at));
  }
  return bytes;
}

Bytes iv_of(std::size_t job) { return seeded_bytes(job, aes_gcm::max_iv_bytes); }

std::size_t either(const Point& point, const std::string& name, std::size_t one,
                   std::size_t other) {
  const std::size_t value = point.attributes.count(name);
  if (value == one || value == other) return value;
  throw SetupError(fmt::format("{} cannot be {}; choose {} or {}", name, value, one, other));
}

/// A sealed message is its ciphertext and then its tag.
template <typename Task>
struct CipherSlot {
  CipherSlot(const Options& options, const aes_gcm::Key& key, std::size_t tag_size_bytes)
      : from(options.gather), to(options.scatter), tag_bytes(tag_size_bytes) {
    task.key = &key;
  }

  bool encrypts() const noexcept { return task.kind() == aes_gcm::Task::Kind::encrypt; }

  void bind(const Job& job) {
    const std::size_t input_bytes = job.input.size_bytes();
    const std::size_t bytes = encrypts() ? input_bytes : input_bytes - tag_bytes;
    task.source = from.cut(job.input.slice(0, bytes));
    task.destination = to.cut(job.room.slice(0, bytes));
    task.tag = (encrypts() ? job.room : job.input).slice(bytes, tag_bytes);
  }
  std::size_t written_bytes() const noexcept {
    return task.written_bytes + (encrypts() ? tag_bytes : 0);
  }

  Segments from;
  Segments to;
  std::size_t tag_bytes;
  Task task;
};

template <typename Task>
class CipherStage final : public TaskStage<aes_gcm::Context, CipherSlot<Task>> {
 public:
  CipherStage(std::string_view name, const StageSetup& setup, const Point& point,
              const aes_gcm::Key& key, std::size_t tag_bytes, const Buffer& associated_data)
      : CipherStage::TaskStage(name, setup, point.device, aes_gcm::Config{}, point.options, key,
                               tag_bytes) {
    for (const Job& job : setup.jobs) {
      Task& task = this->slots()[job.index].task;
      task.iv = iv_of(job.index);
      task.associated_data = associated_data;
    }
  }
};

class CipherStep final : public Step, private Coding {
 public:
  CipherStep(const Point& point, bool decrypts)
      : point_(point),
        decrypts_(decrypts),
        tag_bytes_(
            either(point, "aes_gcm.tag_size", aes_gcm::short_tag_bytes, aes_gcm::full_tag_bytes)),
        key_bytes_(seeded_bytes(UINT64_MAX, either(point, "aes_gcm.key_size", 128, 256) / 8)),
        key_(key_bytes_) {}

  const Coding* coding() const noexcept override { return this; }

  void prepare(jobs::Messages& /*messages*/) override {
    associated_data_ = seeded_bytes(UINT64_MAX - 1, point_.attributes.count("aes_gcm.aad_size"));
    if (!associated_data_.empty()) region_.emplace(associated_data_, point_.device);
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    const Buffer associated = region_ ? region_->buffer() : Buffer{};
    if (decrypts_) {
      return std::make_unique<CipherStage<aes_gcm::Decrypt>>(decrypt_name, setup, point_, key_,
                                                             tag_bytes_, associated);
    }
    return std::make_unique<CipherStage<aes_gcm::Encrypt>>(encrypt_name, setup, point_, key_,
                                                           tag_bytes_, associated);
  }

  std::optional<bool> check(std::size_t job, ByteView input, ByteView output) const override {
    return decrypts_ ? same_bytes(encode(job, output), input)
                     : same_bytes(encode(job, input), output);
  }

 private:
  bool decodes() const noexcept override { return decrypts_; }
  std::string_view encoder() const noexcept override { return encrypt_name; }
  std::size_t encoded_bytes(std::size_t plain_bytes) const noexcept override {
    return plain_bytes + tag_bytes_;
  }

  Bytes encode(std::size_t job, ByteView plain) const override {
    AES_KEY schedule{};
    AES_set_encrypt_key(octets(key_bytes_), static_cast<int>(key_bytes_.size() * 8), &schedule);
    const auto encrypt_block = [](const unsigned char* in, unsigned char* out, const void* key) {
      AES_encrypt(in, out, static_cast<const AES_KEY*>(key));
    };
    const std::unique_ptr<GCM128_CONTEXT, decltype(&CRYPTO_gcm128_release)> gcm{
        CRYPTO_gcm128_new(&schedule, encrypt_block), CRYPTO_gcm128_release};
    if (!gcm) throw std::bad_alloc{};
    const Bytes iv = iv_of(job);
    Bytes sealed(encoded_bytes(plain.size()));
    CRYPTO_gcm128_setiv(gcm.get(), octets(iv), iv.size());
    CRYPTO_gcm128_aad(gcm.get(), octets(associated_data_), associated_data_.size());
    CRYPTO_gcm128_encrypt(gcm.get(), octets(plain), octets(sealed), plain.size());
    CRYPTO_gcm128_tag(gcm.get(), octets(sealed) + plain.size(), tag_bytes_);
    return sealed;
  }

  const Point& point_;
  bool decrypts_;
  std::size_t tag_bytes_;
  Bytes key_bytes_;
  aes_gcm::Key key_;
  Bytes associated_data_;
  std::optional<Region> region_;
};

StepType cipher_step(std::string_view name, std::string help) {
  return {.name = std::string{name},
          .help = std::move(help),
          .capability = Capability::aes_gcm,
          .attributes = {Attribute::integer("aes_gcm.key_size", 256, 128, 256,
                                            "Bits in the key, 128 or 256"),
                         Attribute::integer("aes_gcm.tag_size", 16, 12, 16,
                                            "Bytes in the tag, 12 or 16"),
                         Attribute::integer("aes_gcm.aad_size", 0, 0, detail::mib,
                                            "Bytes of associated data, beside each job's")},
          .takes_gather = true,
          .takes_scatter = true,
          .make = [name](const Point& point) {
            return std::make_unique<CipherStep>(point, name == decrypt_name);
          }};
}

}  // namespace

std::vector<StepType> aes_gcm_steps() {
  return {cipher_step(encrypt_name, "Encrypts each job, and puts the tag after it"),
          cipher_step(decrypt_name, "Checks each job's tag, and decrypts it")};
}

}  // namespace headrace::bench
