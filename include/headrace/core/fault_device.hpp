#pragma once

#include <cstdint>
#include <functional>

#include "headrace/core/task.hpp"

namespace headrace {

/// What a fault device does to one task. By default, nothing.
struct TaskFault {
  /// From submission to the task's start. Later tasks of its context start after it.
  Clock::duration delay{};
  /// Unless `ok`, the task is not run and completes with this. `again` and `in_flight`, which no
  /// task can end with, give `device_failed`.
  Status fail_with = Status::ok;
  /// Flips one bit of what the task wrote. It still reports `ok`.
  bool corrupt = false;
};

/// Asked once for each task accepted, inside `submit()`. `ordinal` counts the tasks of that context
/// from 0. It must not throw or use the context.
using FaultRule = std::function<TaskFault(const Task& task, std::uint64_t ordinal)>;

/// `device`, with its options and regions, except that its tasks suffer what `rule` says. Each
/// context calls a copy of the rule. Throws SetupError.
Device fault_device(const Device& device, FaultRule rule);

/// Chooses the `period`th task, and every `period`th after it. Throws SetupError for 0.
FaultRule every_nth(std::uint64_t period, const TaskFault& fault);

/// Chooses each task with `probability`: the same ones for one seed on every machine. Throws
/// SetupError unless it is between 0 and 1.
FaultRule at_random(double probability, std::uint64_t seed, const TaskFault& fault);

}  // namespace headrace
