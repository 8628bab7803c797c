#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/csv_file.hpp"
#include "bench/pipeline.hpp"
#include "bench/result.hpp"

namespace headrace::bench {

/// Cells with their columns' names, in order.
using Cells = std::vector<std::pair<std::string, Value>>;

/// The machine and the device, as `--enable-environment-information` adds them.
Cells environment_cells(const Device& device);

/// What `--csv-output-file` gets: a row for each point.
class CsvReport {
 public:
  /// `swept` names the sweep's axes. Throws SetupError.
  CsvReport(std::span<const std::unique_ptr<Pipeline>> pipelines, std::vector<std::string> swept,
            jobs::FileClaims& files);

  /// Throws Error.
  void add(const Pipeline& pipeline, const Result& result);

 private:
  Cells settings(const Pipeline& pipeline) const;
  Cells cells(const Pipeline& pipeline, const Result& result) const;

  std::vector<std::string> swept_;
  // Indexes into `cells()`.
  std::vector<std::size_t> columns_;
  std::vector<std::size_t> static_columns_;
  std::optional<CsvFile> file_;
  std::optional<CsvFile> static_file_;  // Until its one row is written.
};

}  // namespace headrace::bench
