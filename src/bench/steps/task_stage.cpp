#include "bench/steps/task_stage.hpp"

#include <fmt/format.h>

#include <cstring>

namespace headrace::bench {

void TaskFailures::add(Status status) {
  // Inputs are made or checked beforehand, and rooms are sized for them.
  if (status != Status::corrupt_data && status != Status::authentication_failed &&
      status != Status::destination_too_small) {
    throw Error(
        fmt::format("a task of {} ended as {}; check the device, and what the step before "
                    "it writes",
                    step_, to_string(status)));
  }
  if (count_++ == 0) first_ = status;
}

void TaskFailures::report(Findings& findings) const {
  if (count_ == 0) return;
  findings.counts["failed_tasks"] += count_;
  findings.fail(fmt::format("{} tasks of {} ended as {}", count_, step_, to_string(first_)));
}

bool same_bytes(ByteView one, ByteView other) noexcept {
  return one.size() == other.size() &&
         (one.empty() || std::memcmp(one.data(), other.data(), one.size()) == 0);
}

}  // namespace headrace::bench
