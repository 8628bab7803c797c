#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/flags.hpp"
#include "bench/step.hpp"

namespace headrace::bench {

inline constexpr std::size_t max_points = 4096;

/// One `--sweep`: of a flag, or else of an attribute.
struct Axis {
  std::string name;
  const NumericFlag* flag = nullptr;
  std::vector<Value> values;
};

/// The settings that the flags ask for: every combination of the axes' values.
class Sweep {
 public:
  /// Reads the attributes and the axes, and opens the device. Throws SetupError.
  Sweep(const Options& options, std::span<const StepType> steps);

  const std::vector<Axis>& axes() const noexcept { return axes_; }
  std::size_t size() const noexcept { return size_; }

  /// The last axis changes fastest. Throws SetupError if the point's cores are not there.
  Point point(std::size_t index) const;

  /// "core-count 2, uniform-job-size 4096". Empty with no axes.
  std::string describe(std::size_t index) const;

 private:
  const Value& value_at(std::size_t axis, std::size_t index) const noexcept;

  Point base_;
  std::vector<Axis> axes_;
  std::size_t size_ = 1;
};

/// The attributes of `steps`, each once.
std::vector<Attribute> attributes_of(std::span<const StepType> steps);

}  // namespace headrace::bench
