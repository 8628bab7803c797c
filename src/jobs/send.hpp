#pragma once

#include <functional>
#include <optional>
#include <string>

#include "headrace/stream/sender.hpp"
#include "jobs/file_claims.hpp"
#include "jobs/outcome.hpp"
#include "jobs/values.hpp"

namespace headrace::jobs {

struct SendOptions {
  std::string destination;
  /// One of these two.
  std::optional<std::string> layout = {};   ///< A preset or a path.
  std::optional<std::string> capture = {};  ///< To replay.
  SenderOptions sender = {};                ///< Its count and duration serve a replay too.
  ReplayOptions replay = {};
  std::optional<Rate> rate = {};  ///< Replaces the rates of those two.
};

class SendJob {
 public:
  using Progress = std::function<void(const SenderStats&)>;

  /// Throws SetupError.
  SendJob(const SendOptions& options, FileClaims& claims);

  /// Runs to the end, and calls `progress` a few times a second.
  Outcome run(Messages& messages, const Progress& progress);

  /// Safe on any thread and in a signal handler.
  void stop() noexcept { sender_.stop(); }

  SenderStats stats() const noexcept { return sender_.stats(); }

 private:
  Sender sender_;
};

}  // namespace headrace::jobs
