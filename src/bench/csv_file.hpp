#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/value.hpp"
#include "jobs/output_file.hpp"

namespace headrace::bench {

/// A table that is written a row at a time, so that a run that is cut short keeps its rows. The
/// file is neither made nor changed before the first row.
class CsvFile {
 public:
  /// `role` names the file in messages. Throws SetupError, also if rows are to be appended to a
  /// file that has other columns.
  CsvFile(jobs::FileClaims& claims, std::string_view role, const std::string& path,
          std::span<const std::string> columns, bool append);

  /// One cell for each column. Numbers are plain, and text that a spreadsheet would take for a
  /// formula gets an apostrophe before it. The row is written whole or not at all, and several
  /// processes may append to one file. Throws Error.
  void write_row(std::span<const Value> cells);

 private:
  void check_header(int descriptor) const;
  void append_row(const std::string& row);

  std::string name_;
  std::string path_;
  std::string header_;
  jobs::OutputFile file_;
  bool append_;
};

}  // namespace headrace::bench
