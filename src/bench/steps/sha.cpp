// The check uses OpenSSL's low-level functions, which do not pass through the library's provider.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "headrace/tasks/sha.hpp"

#include <openssl/sha.h>

#include "bench/steps/steps.hpp"
#include "bench/steps/task_stage.hpp"

namespace headrace::bench {
namespace {

using sha::Algorithm;

struct HashSlot {
  HashSlot(const Options& options, Algorithm algorithm) : from(options.gather) {
    task.algorithm = algorithm;
  }

  void bind(const Job& job) {
    task.source = from.cut(job.input);
    task.digest = job.room;
  }
  std::size_t written_bytes() const noexcept { return task.written_bytes; }

  Segments from;
  sha::Hash task;
};

Bytes reference_digest(Algorithm algorithm, ByteView message) {
  Bytes digest(sha::digest_bytes(algorithm));
  const auto hash = [&](auto state, auto begin, auto update, auto end) {
    begin(&state);
    update(&state, message.data(), message.size());
    end(octets(digest), &state);
  };
  if (algorithm == Algorithm::sha1) hash(SHA_CTX{}, SHA1_Init, SHA1_Update, SHA1_Final);
  if (algorithm == Algorithm::sha256) hash(SHA256_CTX{}, SHA256_Init, SHA256_Update, SHA256_Final);
  if (algorithm == Algorithm::sha512) hash(SHA512_CTX{}, SHA512_Init, SHA512_Update, SHA512_Final);
  return digest;
}

Algorithm algorithm_named(std::string_view name) noexcept {
  return name == "sha1"     ? Algorithm::sha1
         : name == "sha256" ? Algorithm::sha256
                            : Algorithm::sha512;
}

class ShaStep final : public Step {
 public:
  explicit ShaStep(const Point& point)
      : point_(point), algorithm_(algorithm_named(point.attributes.text("sha.algorithm"))) {}

  std::size_t room_bytes(std::size_t /*input_bytes*/) const override {
    return sha::digest_bytes(algorithm_);
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    return std::make_unique<TaskStage<sha::Context, HashSlot>>(
        "sha", setup, point_.device, sha::Config{}, point_.options, algorithm_);
  }

  std::optional<bool> check(std::size_t /*job*/, ByteView input, ByteView output) const override {
    return same_bytes(reference_digest(algorithm_, input), output);
  }

 private:
  const Point& point_;
  Algorithm algorithm_;
};

}  // namespace

std::vector<StepType> sha_steps() {
  return {
      {.name = "sha",
       .help = "Hashes each job",
       .capability = Capability::sha,
       .attributes = {Attribute::choice("sha.algorithm", {"sha256", "sha1", "sha512"}, "The hash")},
       .takes_gather = true,
       .make = [](const Point& point) { return std::make_unique<ShaStep>(point); }}};
}

}  // namespace headrace::bench
