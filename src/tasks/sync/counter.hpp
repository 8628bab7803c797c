#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define HEADRACE_ON_CPU_OR_GPU __device__
#else
#define HEADRACE_ON_CPU_OR_GPU
#endif

namespace headrace::sync {

/// A sync event's shared memory. Over PCIe a GPU's atomics are not atomic with the CPU's, so no
/// word has writers on two sides: all CPUs share side 0, and each handle on a GPU has another. The
/// value is all that was ever added, plus the offset of the side that set it last.
struct Counter {
  static constexpr std::size_t max_sides = 16;

  struct alignas(128) Side {
    std::uint64_t added;
    std::uint64_t offset;
    std::uint64_t epoch;  ///< Of its last set. The highest is the latest.
  };

  // Only CPUs write these.
  std::uint64_t sides_ever;  ///< A bit for each GPU's side that was ever taken.
  std::uint64_t sides_now;
  std::uint64_t rings_asked;  ///< Grows before anyone sleeps.
  std::uint64_t rings_answered;

  Side sides[max_sides];
};

/// The arithmetic, written once for the CPU and the GPU. `Atomics` gives sequentially consistent
/// `load`, `store`, `add` and `raise` (to at least a value).
template <typename Atomics>
class CounterView {
 public:
  HEADRACE_ON_CPU_OR_GPU CounterView(Counter& counter, std::size_t side) noexcept
      : counter_(counter), own_(counter.sides[side]) {}

  HEADRACE_ON_CPU_OR_GPU std::uint64_t get() const noexcept {
    const Reading reading = settled();
    return reading.added + reading.offset;
  }

  HEADRACE_ON_CPU_OR_GPU void add(std::uint64_t amount) const noexcept {
    Atomics::add(own_.added, amount);
  }

  /// The offset counts from when this side is the latest, so it goes first.
  HEADRACE_ON_CPU_OR_GPU void set(std::uint64_t value) const noexcept {
    const Reading reading = settled();
    Atomics::store(own_.offset, value - reading.added);
    Atomics::raise(own_.epoch, reading.epoch + 1);
  }

 private:
  struct Reading {
    std::uint64_t added = 0;
    std::uint64_t offset = 0;
    std::uint64_t epoch = 0;
  };

  /// The sum comes first, so it is whole if no set has been made by the end.
  HEADRACE_ON_CPU_OR_GPU Reading read() const noexcept {
    const std::uint64_t sides =
        (Atomics::load(counter_.sides_ever) | 1) % (std::uint64_t{1} << Counter::max_sides);
    Reading reading;
    for (std::size_t side = 0; (sides >> side) != 0; ++side) {
      reading.added += Atomics::load(counter_.sides[side].added);
    }
    for (std::size_t side = 0; (sides >> side) != 0; ++side) {
      const std::uint64_t epoch = Atomics::load(counter_.sides[side].epoch);
      if (epoch == 0 || epoch < reading.epoch) continue;
      reading.epoch = epoch;
      reading.offset = Atomics::load(counter_.sides[side].offset);
    }
    return reading;
  }

  /// With no set between two readings, the sum belongs with the offset. Only sets make this repeat,
  /// and the bound keeps another process from holding it for good.
  HEADRACE_ON_CPU_OR_GPU Reading settled() const noexcept {
    Reading last = read();
    for (int tries = 0; tries < 1000 && last.epoch != 0; ++tries) {
      const Reading next = read();
      if (next.epoch == last.epoch && next.offset == last.offset) return next;
      last = next;
    }
    return last;
  }

  Counter& counter_;
  Counter::Side& own_;
};

}  // namespace headrace::sync
