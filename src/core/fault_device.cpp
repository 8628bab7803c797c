#include "headrace/core/fault_device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/fault_executor.hpp"

namespace headrace {
namespace {

FaultRule both(FaultRule outer, FaultRule inner) {
  return [outer = std::move(outer), inner = std::move(inner)](const Task& task,
                                                              std::uint64_t ordinal) {
    const TaskFault first = outer(task, ordinal);
    const TaskFault second = inner(task, ordinal);
    return TaskFault{
        .delay = std::max(first.delay, second.delay),
        .fail_with = first.fail_with != Status::ok ? first.fail_with : second.fail_with,
        .corrupt = first.corrupt || second.corrupt};
  };
}

}  // namespace

Device fault_device(const Device& device, FaultRule rule) {
  if (!rule) throw SetupError("cannot make a fault device: its rule is empty; give it a function");
  if (const auto* const inner = detail::FaultSource::of(device)) {
    rule = both(std::move(rule), inner->rule);
  }
  Device faulty = device;
  detail::FaultSource::attach(faulty, std::move(rule));
  return faulty;
}

FaultRule every_nth(std::uint64_t period, const TaskFault& fault) {
  if (period == 0) throw SetupError("cannot choose every 0th task; give a period of at least 1");
  return [period, fault](const Task& /*task*/, std::uint64_t ordinal) {
    return ordinal % period == period - 1 ? fault : TaskFault{};
  };
}

FaultRule at_random(double probability, std::uint64_t seed, const TaskFault& fault) {
  if (const bool valid = probability >= 0 && probability <= 1; !valid) {
    throw SetupError(
        fmt::format("cannot choose tasks with a probability of {}; choose 0 to 1", probability));
  }
  return [probability, seed, fault](const Task& /*task*/, std::uint64_t ordinal) {
    const double draw = static_cast<double>(detail::splitmix64(seed, ordinal) >> 11) * 0x1p-53;
    return draw < probability ? fault : TaskFault{};
  };
}

}  // namespace headrace
