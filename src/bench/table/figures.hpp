#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/table/table.hpp"

// The table's trials as CSV rows, as results and as text.
namespace headrace::bench::table {

/// DAQIRI's, in their order, and then ours.
std::vector<std::string> csv_columns();

/// The row of the entry's latest trial.
std::vector<Value> csv_row(const TableOptions& options, const Entry& entry);

Result to_result(const TableOptions& options, const Entry& entry);

/// "12.3 ± 0.4 Gb/s, 5 dropped".
std::string describe(const TableOptions& options, const Entry& entry);

/// A line for each entry, under a heading.
std::string format_table(const TableOptions& options, std::span<const Entry> entries);

}  // namespace headrace::bench::table
