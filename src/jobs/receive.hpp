#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "headrace/stream/receiver.hpp"
#include "jobs/file_claims.hpp"
#include "jobs/outcome.hpp"
#include "jobs/usage_sampler.hpp"
#include "jobs/window_writer.hpp"

namespace headrace::jobs {

struct ReceiveOptions {
  std::string source;
  std::string layout;  ///< A preset or a path.
  ReceiverOptions receiver = {};
  /// Paths. Their names are those of the flags.
  std::optional<std::string> weights = {};
  std::optional<std::string> output = {};
  std::optional<std::string> mask = {};
  std::optional<std::string> results = {};
  bool fail_on_loss = false;
};

/// What a receiver has done.
struct ReceiveSummary {
  std::string source;
  DeviceInfo device;
  Workload workload = Workload::none;
  WindowShape shape;
  StreamStats stats;
  std::map<std::string, std::uint64_t> figures;  ///< The queue's.
  std::optional<DeviceUsage> usage;
};

ReceiveSummary summarize(const Receiver& receiver, Workload workload);

/// Receives a stream, writes its windows to files and accounts for it.
class ReceiveJob {
 public:
  using Progress = std::function<void(const StreamStats&)>;

  /// Changes no file. Throws SetupError.
  ReceiveJob(const ReceiveOptions& options, FileClaims& claims);

  /// Runs to the end, and calls `progress` a few times a second. Allocates nothing for a window.
  Outcome run(Messages& messages, const Progress& progress);

  /// Safe on any thread and in a signal handler.
  void stop() noexcept { receiver_.stop(); }

  ReceiveSummary summary() const;

 private:
  ReceiveJob(const ReceiveOptions& options, WindowFiles files);

  void take_windows(Messages& messages, const Progress& progress);
  void warn_at_end(Messages& messages) const;
  void judge(Outcome& outcome) const;
  std::string with_hint(const std::string& finding) const;

  ReceiveOptions options_;
  Receiver receiver_;
  WindowWriter writer_;
  UsageSampler sampler_;
  std::optional<DeviceUsage> usage_;
};

}  // namespace headrace::jobs
