#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <memory>

#include "headrace/compute/context.hpp"
#include "headrace/tasks/aes_gcm.hpp"
#include "headrace/tasks/comch.hpp"
#include "headrace/tasks/compress.hpp"
#include "headrace/tasks/dma.hpp"
#include "headrace/tasks/erasure.hpp"
#include "headrace/tasks/sha.hpp"
#include "headrace/tasks/sync.hpp"
#include "support/support.hpp"

/// An adapter for each library. One joins the conformance suite by adding its own, and a line to
/// `libraries`.
namespace headrace::conformance {

inline constexpr std::size_t depth = 8;
inline constexpr std::size_t task_count = depth + 2;
inline constexpr std::size_t source_bytes = 256;
inline constexpr std::size_t destination_bytes = 512;

/// A context of `depth`, and `task_count` tasks for it.
class Subject {
 public:
  virtual ~Subject() = default;

  virtual TaskQueue& context() = 0;
  virtual void destroy_context() = 0;
  virtual Task& task(std::size_t number) = 0;
  virtual Status submit(std::size_t number) = 0;
  virtual std::size_t submit_first(std::size_t count) = 0;

  /// Makes the task read `source` and write to the front of `destination`.
  virtual void aim(std::size_t number, Buffer source, Buffer destination) = 0;

  /// What the task has made: zeros if it has not run.
  virtual test::Bytes result(std::size_t /*number*/, Buffer destination) const {
    test::Bytes bytes(destination.size_bytes());
    destination.read(bytes);
    return bytes;
  }
};

/// What an adapter's tasks refer to. It is a base class so that it outlives them.
struct Nothing {};

template <typename LibraryContext, typename LibraryTask, typename Kept = Nothing>
class SubjectOf : public Subject, protected Kept {
 public:
  TaskQueue& context() final { return *context_; }
  void destroy_context() final { context_.reset(); }
  Task& task(std::size_t number) final { return tasks_[number]; }
  Status submit(std::size_t number) final { return context_->submit(tasks_[number]); }
  std::size_t submit_first(std::size_t count) final {
    return context_->submit(std::span{tasks_}.first(count));
  }

 protected:
  std::array<LibraryTask, task_count> tasks_;
  std::unique_ptr<LibraryContext> context_;
};

struct Dma : SubjectOf<dma::Context, dma::Copy> {
  Dma(Engine& engine, const Device& device) {
    context_ = std::make_unique<dma::Context>(engine, device, dma::Config{.depth = depth});
  }
  void aim(std::size_t number, Buffer source, Buffer destination) override {
    tasks_[number].source = source;
    tasks_[number].destination = destination;
  }
};

struct Compress : SubjectOf<compress::Context, compress::Compress> {
  Compress(Engine& engine, const Device& device) {
    context_ =
        std::make_unique<compress::Context>(engine, device, compress::Config{.depth = depth});
  }
  void aim(std::size_t number, Buffer source, Buffer destination) override {
    tasks_[number].source = source;
    tasks_[number].destination = destination;
  }
};

struct Sha : SubjectOf<sha::Context, sha::Hash> {
  Sha(Engine& engine, const Device& device) {
    context_ = std::make_unique<sha::Context>(engine, device, sha::Config{.depth = depth});
  }
  void aim(std::size_t number, Buffer source, Buffer destination) override {
    tasks_[number].source = source;
    tasks_[number].digest = destination;
  }
};

struct AesKey {
  aes_gcm::Key key{test::random_bytes(32, 1)};
};

struct AesGcm : SubjectOf<aes_gcm::Context, aes_gcm::Encrypt, AesKey> {
  AesGcm(Engine& engine, const Device& device) {
    context_ = std::make_unique<aes_gcm::Context>(engine, device, aes_gcm::Config{.depth = depth});
  }
  void aim(std::size_t number, Buffer source, Buffer destination) override {
    aes_gcm::Encrypt& encrypt = tasks_[number];
    encrypt.key = &key;
    encrypt.iv = test::random_bytes(12, 2);
    encrypt.source = source;
    encrypt.destination = destination.slice(0, source_bytes);
    encrypt.tag = destination.slice(source_bytes, aes_gcm::full_tag_bytes);
  }
};

struct ErasureBlocks {
  erasure::Code code{2, 1};
  std::array<std::array<Buffer, 3>, task_count> blocks;
};

struct Erasure : SubjectOf<erasure::Context, erasure::Create, ErasureBlocks> {
  Erasure(Engine& engine, const Device& device) {
    context_ = std::make_unique<erasure::Context>(engine, device, erasure::Config{.depth = depth});
  }
  void aim(std::size_t number, Buffer source, Buffer destination) override {
    constexpr std::size_t half = source_bytes / 2;
    blocks[number] = {source.slice(0, half), source.slice(half, half), destination.slice(0, half)};
    tasks_[number].code = &code;
    tasks_[number].data = std::span{blocks[number]}.first(2);
    tasks_[number].redundancy = std::span{blocks[number]}.last(1);
  }
};

struct Place : SubjectOf<compute::Context, compute::Place> {
  static constexpr std::array<compute::Placement, 2> placements{
      {{compute::Placement::missing, 0}, {0, 1}}};

  Place(Engine& engine, const Device& device) {
    context_ = std::make_unique<compute::Context>(engine, device, compute::Config{.depth = depth});
  }
  void aim(std::size_t number, Buffer source, Buffer destination) override {
    tasks_[number].payload_bytes = source_bytes;
    tasks_[number].source = source;
    tasks_[number].placements = placements;
    tasks_[number].samples = destination;
  }
};

struct FftPlan {
  std::unique_ptr<compute::Plan> plan;
};

struct Fft : SubjectOf<compute::Context, compute::Transform, FftPlan> {
  Fft(Engine& engine, const Device& device) {
    constexpr std::size_t samples = source_bytes / sizeof(float);
    context_ = std::make_unique<compute::Context>(engine, device, compute::Config{.depth = depth});
    plan = std::make_unique<compute::Plan>(
        *context_, compute::PlanConfig{.samples = samples, .fft_length = samples});
  }
  void aim(std::size_t number, Buffer source, Buffer destination) override {
    tasks_[number].plan = plan.get();
    tasks_[number].input = source;
    tasks_[number].output = destination;
  }
};

struct SyncEvent {
  std::unique_ptr<sync::Event> event;
};

struct Sync : SubjectOf<sync::Context, sync::Wait, SyncEvent> {
  Sync(Engine& engine, const Device& device) {
    context_ = std::make_unique<sync::Context>(engine, device, sync::Config{.depth = depth});
    event = std::make_unique<sync::Event>(device);
    event->set(42);
  }
  void aim(std::size_t number, Buffer /*source*/, Buffer /*destination*/) override {
    tasks_[number].event = event.get();
    tasks_[number].condition = sync::at_least(1);
  }
  test::Bytes result(std::size_t number, Buffer /*destination*/) const override {
    return {static_cast<std::byte>(tasks_[number].value)};
  }
};

/// A server that sends each client one message over and over, as far as the kernel has room.
struct ComchPeer {
  test::Bytes message = test::random_bytes(source_bytes, 3);
  Region region{message, open_device("cpu")};
  std::deque<comch::Send> sends;
  std::unique_ptr<comch::Server> server;
};

struct Comch : SubjectOf<comch::Client, comch::Receive, ComchPeer> {
  Comch(Engine& engine, const Device& device) {
    const std::string name = fmt::format("conformance-{}-{}", ::getpid(), fmt::ptr(this));
    server = std::make_unique<comch::Server>(engine, open_device("cpu"), name);
    server->on_connect([this, &sender = *server](const comch::Peer& peer) {
      comch::Send& send = sends.emplace_back(region.buffer(), peer.connection);
      send.on_done([&sender, &send](Task& sent) {
        if (sent.status() == Status::ok) sender.submit(send);
      });
      sender.submit(send);
    });
    context_ = std::make_unique<comch::Client>(engine, device, name, comch::Config{.depth = depth});
  }
  void aim(std::size_t number, Buffer /*source*/, Buffer destination) override {
    tasks_[number].destination = destination;
  }
};

struct Library {
  const char* name;
  std::unique_ptr<Subject> (*open)(Engine&, const Device&);
  bool on_gpu = false;
  bool in_order = true;
  bool reads = true;   ///< Its tasks have a source buffer.
  bool writes = true;  ///< Its tasks have a destination buffer.
};

template <typename Adapter>
std::unique_ptr<Subject> open(Engine& engine, const Device& device) {
  return std::make_unique<Adapter>(engine, device);
}

inline constexpr auto libraries = std::to_array<Library>({
    {.name = "place", .open = open<Place>, .on_gpu = true},
    {.name = "fft", .open = open<Fft>, .on_gpu = true},
    {.name = "dma", .open = open<Dma>, .on_gpu = true},
    {.name = "compress", .open = open<Compress>},
    {.name = "sha", .open = open<Sha>},
    {.name = "aes_gcm", .open = open<AesGcm>},
    {.name = "erasure", .open = open<Erasure>},
    {.name = "sync",
     .open = open<Sync>,
     .on_gpu = true,
     .in_order = false,
     .reads = false,
     .writes = false},
    {.name = "comch", .open = open<Comch>, .in_order = false, .reads = false},
});

}  // namespace headrace::conformance
