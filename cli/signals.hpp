#pragma once

#include <functional>

namespace headrace::cli {

/// Makes a closed pipe and the file size limit fail the write, in place of killing the process.
void turn_write_signals_into_errors();

/// While this lives, the first SIGINT or SIGTERM calls `stop`, which must be safe in a signal
/// handler. Afterwards it does nothing, so that the report is still written. A second signal kills.
/// One at a time.
class StopOnSignal {
 public:
  explicit StopOnSignal(std::function<void()> stop);
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal();

 private:
  std::function<void()> stop_;
};

}  // namespace headrace::cli
