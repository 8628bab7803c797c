#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/core/chain.hpp"
#include "headrace/core/task.hpp"
#include "support/support.hpp"

// What the tests of sha, aes_gcm and comch share.
namespace headrace::test::registered {

inline Bytes from_hex(std::string_view hex) {
  Bytes bytes;
  for (; !hex.empty(); hex.remove_prefix(2)) {
    bytes.push_back(static_cast<std::byte>(std::stoi(std::string{hex.substr(0, 2)}, nullptr, 16)));
  }
  return bytes;
}

inline Bytes from_text(std::string_view text) {
  const auto bytes = std::as_bytes(std::span{text});
  return {bytes.begin(), bytes.end()};
}

inline Bytes content(const Chain& chain) {
  Bytes bytes;
  for (const Buffer& segment : chain.segments()) {
    bytes.insert(bytes.end(), segment.data(), segment.data() + segment.size_bytes());
  }
  return bytes;
}

/// Owns the buffers that it makes. Each is a heap block of its own, for a sanitizer to guard.
class Memory {
 public:
  static constexpr std::byte filler{0xEE};

  Buffer holding(const Bytes& bytes, Access access = Access::read_write) {
    if (bytes.empty()) return {};
    return regions_.emplace_back(blocks_.emplace_back(bytes), open_device("cpu"), access).buffer();
  }

  Buffer filled(std::size_t size_bytes) { return holding(Bytes(size_bytes, filler)); }

  /// In segments of `step` bytes, with an empty one before each.
  Chain scattered(const Bytes& bytes, std::size_t step) {
    std::vector<Buffer>& list = lists_.emplace_back();
    for (std::size_t at = 0; at < bytes.size(); at += step) {
      const auto piece = std::span{bytes}.subspan(at, std::min(step, bytes.size() - at));
      list.emplace_back();
      list.push_back(holding({piece.begin(), piece.end()}));
    }
    return list;
  }

  Chain repeated(const Buffer& buffer, std::size_t count) {
    return lists_.emplace_back(count, buffer);
  }

 private:
  std::vector<Bytes> blocks_;
  std::vector<Region> regions_;
  std::vector<std::vector<Buffer>> lists_;
};

/// Fails the test if only the deadline ends a sleep, as it does after a lost wake-up.
template <typename Predicate>
void run_until(Engine& engine, Predicate done) {
  const auto deadline = Clock::now() + std::chrono::seconds{60};
  engine.run_until(done, deadline);
  if (Clock::now() >= deadline) throw Error("the engine waited in vain");
}

template <typename LibraryContext, typename LibraryTask>
Status run(LibraryContext& context, LibraryTask&& task) {
  context.submit(task);
  run_until(context.engine(), [&] { return task.done(); });
  return task.status();
}

}  // namespace headrace::test::registered
