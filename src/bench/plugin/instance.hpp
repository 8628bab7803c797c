#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "bench/plugin/pump.hpp"
#include "bench/plugin/settings.hpp"
#include "bench/plugin/table.hpp"

namespace headrace::bench::plugin {

/// One run of one workload, in this process. What is the plug-in's doing is thrown as Fault.
class Instance {
 public:
  /// Told the name of each of the plug-in's functions before this thread calls it.
  using Announce = std::function<void(std::string_view function)>;

  /// Makes the memory and the queues, and initialises the plug-in. Throws SetupError too.
  Instance(
      const Table& table, Settings settings, const Device& device,
      const Announce& announce = [](std::string_view) {});
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  /// Stops the workload and tears it down. One that does not stop keeps its threads and memory.
  ~Instance();

  void start();

  /// What it has counted so far, with jobs as packets. Throws if it has failed or ended.
  Tally totals();

  /// Lets it take the packets on their way, sets the flag, and waits. Returns its last totals.
  Tally stop();

  /// After `stop()`, of a workload with queues.
  const std::optional<Traffic>& traffic() const noexcept { return traffic_; }
  /// After `stop()`: how its counts differ from the traffic, or nothing if they do not.
  std::string mismatch() const;

  const std::string& device_name() const noexcept { return device_name_; }
  const std::string& runtime() const noexcept { return runtime_; }
  /// Where it listens, unless that is loopback.
  std::string source() const { return pump_ ? pump_->source() : ""; }

 private:
  class Work;

  void query_device();
  void drain();
  bool halt() noexcept;

  Settings settings_;
  WorkloadInfo workload_;
  bool on_gpu_;
  std::shared_ptr<Work> work_;
  std::optional<Pump> pump_;
  std::thread thread_;
  Tally totals_;
  std::optional<Traffic> traffic_;
  std::string device_name_;
  std::string runtime_;
};

/// For a workload that has ended, or been waited for, with nothing counted.
Fault no_work_fault();

}  // namespace headrace::bench::plugin
