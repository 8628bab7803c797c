#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/csv_file.hpp"
#include "bench/result.hpp"
#include "bench/table/trial.hpp"

namespace headrace::bench::table {

/// A cell with its finished trials: one or more.
struct Entry {
  Cell cell;
  std::vector<Trial> trials;
};

/// DAQIRI's table: transport × workload × batch bytes, through the real sender and receiver.
class TableJob {
 public:
  /// Checks everything, and finds the transports that can run. Throws SetupError.
  TableJob(const TableOptions& options, jobs::FileClaims& files, jobs::Messages& messages);

  /// A cell that fails leaves the others to run.
  jobs::Outcome run();

  /// Ends the run without the trial in progress. Safe on any thread and in a signal handler.
  void stop() noexcept { stop_ = true; }

  void add_results(jobs::Envelope& envelope) const;
  std::string text() const;

 private:
  void choose_transports();
  void run_cell(const Cell& cell, jobs::Outcome& outcome);

  TableOptions options_;
  jobs::Messages& messages_;
  Device device_;
  std::optional<CsvFile> csv_;
  std::vector<std::string> transports_;
  std::map<std::string, std::string> skipped_;
  std::vector<Entry> entries_;
  std::atomic<bool> stop_ = false;
};

}  // namespace headrace::bench::table
