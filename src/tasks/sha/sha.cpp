#include "headrace/tasks/sha.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/host_executor.hpp"
#include "tasks/openssl.hpp"

namespace headrace::sha {
namespace {

constexpr auto algorithm_names = std::to_array({"SHA1", "SHA256", "SHA512"});

bool known(Algorithm algorithm) noexcept {
  return static_cast<std::size_t>(algorithm) < algorithm_names.size();
}

/// One algorithm, fetched once, and a message under way in it.
class Hasher {
 public:
  explicit Hasher(Algorithm algorithm) : digest_bytes_(digest_bytes(algorithm)) {
    if (!known(algorithm)) {
      throw SetupError("cannot hash: the algorithm is unknown; choose sha1, sha256 or sha512");
    }
    const char* const name = algorithm_names[static_cast<std::size_t>(algorithm)];
    method_.reset(::EVP_MD_fetch(nullptr, name, nullptr));
    detail::require_openssl(method_ && context_, name);
  }

  Status run(Hash& task, bool first, bool last, const Device& device) noexcept {
    if (const Status status = task.source.check(device, Access::read_only); status != Status::ok) {
      return status;
    }
    if (last) {
      const Status status = task.digest.check(device, Access::read_write);
      if (status != Status::ok) return status;
      if (task.digest.size_bytes() < digest_bytes_) return Status::destination_too_small;
    }

    if (first && ::EVP_DigestInit_ex2(context_.get(), method_.get(), nullptr) != 1) {
      return detail::openssl_failed();
    }
    for (const Buffer& segment : task.source.segments()) {
      if (::EVP_DigestUpdate(context_.get(), segment.data(), segment.size_bytes()) != 1) {
        return detail::openssl_failed();
      }
    }
    if (!last) return Status::ok;
    auto* const digest = reinterpret_cast<unsigned char*>(task.digest.data());
    if (::EVP_DigestFinal_ex(context_.get(), digest, nullptr) != 1) return detail::openssl_failed();
    task.written_bytes = digest_bytes_;
    return Status::ok;
  }

 private:
  std::size_t digest_bytes_;
  detail::OpenSsl<EVP_MD> method_;
  detail::OpenSsl<EVP_MD_CTX> context_{::EVP_MD_CTX_new()};
};

}  // namespace

/// The side of a `State` that its tasks change, on whichever thread they run.
struct Progress {
  Hasher hasher;
  std::uint64_t next_number = 0;
  bool intact = false;  // Whether a message is under way, with every part so far in it.
};

class Worker final : public detail::HostWorkerOf<Worker, Hash> {
 public:
  explicit Worker(Device device) : device_(std::move(device)) {}

  Status run_one(Hash& task) noexcept {
    task.written_bytes = 0;
    if (task.part.progress_ != nullptr) return run_part(task);
    if (!known(task.algorithm)) return Status::invalid_argument;
    return hashers_[static_cast<std::size_t>(task.algorithm)].run(task, true, true, device_);
  }

  const void* sequence_key(const Task& task) const noexcept override {
    return static_cast<const Hash&>(task).part.progress_;
  }

  Chain output(const Task& task) const noexcept override {
    const auto& hash = static_cast<const Hash&>(task);
    return hash.digest.slice(0, hash.written_bytes);
  }

 private:
  // A part that is refused or cancelled never gets here. The gap in the numbers gives it away.
  Status run_part(Hash& task) noexcept {
    const Part& part = task.part;
    Progress& progress = *part.progress_;
    const bool in_turn = part.first_ ? part.number_ >= progress.next_number
                                     : part.number_ == progress.next_number && progress.intact;
    const Status status = in_turn ? progress.hasher.run(task, part.first_, part.last_, device_)
                                  : Status::invalid_argument;
    progress.next_number = std::max(progress.next_number, part.number_ + 1);
    progress.intact = status == Status::ok && !part.last_;
    return status;
  }

  Device device_;
  std::array<Hasher, algorithm_names.size()> hashers_{
      Hasher{Algorithm::sha1}, Hasher{Algorithm::sha256}, Hasher{Algorithm::sha512}};
};

State::State(Algorithm algorithm)
    : progress_(std::make_unique<Progress>(Progress{Hasher{algorithm}})) {}
State::State(State&&) noexcept = default;
State& State::operator=(State&&) noexcept = default;
State::~State() = default;

Part State::next() noexcept {
  Part part;
  part.progress_ = progress_.get();
  part.number_ = parts_++;
  part.first_ = !std::exchange(in_message_, true);
  part.last_ = false;
  return part;
}

Part State::last() noexcept {
  Part part = next();
  part.last_ = true;
  restart();
  return part;
}

Context::Context(Engine& engine, const Device& device, const Config& config)
    : TaskContext(engine, device, config.depth,
                  detail::make_host_executor(device, Capability::sha,
                                             [&] { return std::make_unique<Worker>(device); })) {}

}  // namespace headrace::sha
