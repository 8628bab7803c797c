#pragma once

#include <algorithm>
#include <deque>
#include <span>
#include <vector>

#include "headrace/compute/context.hpp"
#include "support/support.hpp"

namespace headrace::test {

/// What outputs hold beforehand, so that a byte written wrongly, or not at all, shows.
inline constexpr std::byte poison{0xCD};

/// Says where two arrays first differ, without printing them.
inline testing::AssertionResult same_bytes(const Bytes& got, const Bytes& expected) {
  if (got == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "byte " << std::ranges::mismatch(got, expected).in1 - got.begin() << " of "
         << expected.size() << " differs";
}

template <typename Element = std::byte>
std::vector<Element> contents(const Buffer& buffer) {
  std::vector<Element> elements(buffer.size_bytes() / sizeof(Element));
  buffer.read(std::as_writable_bytes(std::span{elements}));
  return elements;
}

/// An engine, and memory that lasts as long as the test.
class ComputeTest : public OnDevice {
 protected:
  template <typename Element>
  Buffer holding(const std::vector<Element>& elements, MemoryKind kind = MemoryKind::device) {
    const auto bytes = std::as_bytes(std::span{elements});
    const Buffer buffer =
        regions_.emplace_back(Region::allocate(bytes.size(), device(), kind)).buffer();
    buffer.write(bytes);
    return buffer;
  }

  Buffer poisoned(std::size_t size_bytes, MemoryKind kind = MemoryKind::device) {
    return holding(Bytes(size_bytes, poison), kind);
  }

  Status run(compute::Context& context, compute::Task& task) {
    EXPECT_EQ(context.submit(task), Status::ok);
    EXPECT_TRUE(finish(context));
    return task.status();
  }

  /// Sleeps until nothing is in flight. False means that a wake-up was lost.
  bool finish(compute::Context& context) {
    const auto deadline = Clock::now() + std::chrono::seconds{60};
    return engine.run_until([&] { return context.in_flight() == 0; }, deadline) &&
           Clock::now() < deadline;
  }

  Engine engine;

 private:
  std::deque<Region> regions_;
};

}  // namespace headrace::test

#define HEADRACE_NEED_CAPABILITY(device, capability) \
  if (!(device).has(capability)) HEADRACE_SKIP("cpu_math", "the cpu_math module was not built")
