#include "bench/csv_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/text.hpp"
#include "headrace/core/error.hpp"

namespace headrace::bench {
namespace {

std::string text_cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(text.begin(), '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string cell(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return text_cell(*text);
  const auto* real = std::get_if<double>(&value);
  return real != nullptr && !std::isfinite(*real) ? "" : to_text(value);
}

template <typename Cell>
std::string line_of(std::span<const Cell> cells) {
  std::vector<std::string> texts(cells.size());
  std::ranges::transform(cells, texts.begin(), cell);
  return fmt::format("{}", fmt::join(texts, ","));
}

/// A pipe or a terminal has no rows to keep.
bool can_hold_rows(const std::string& path) {
  struct stat status{};
  return path != "-" && (::stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode));
}

std::string read_at(int descriptor, off_t offset, std::size_t most_bytes) {
  std::string text(most_bytes, '\0');
  const ssize_t count = ::pread(descriptor, text.data(), text.size(), offset);
  if (count < 0) throw Error(fmt::format("cannot read a CSV file: {}", detail::error_text()));
  text.resize(static_cast<std::size_t>(count));
  return text;
}

std::string_view column_at(std::string_view header, std::size_t start) {
  return header.substr(start, header.find(',', start) - start);
}

}  // namespace

CsvFile::CsvFile(jobs::FileClaims& claims, std::string_view role, const std::string& path,
                 std::span<const std::string> columns, bool append)
    : name_(fmt::format("{} {}", role, detail::quote(path))),
      path_(path),
      header_(line_of(columns)),
      file_(claims, role, path),
      append_(append && can_hold_rows(path)) {
  if (!append_) return;
  const detail::Descriptor existing{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (existing) {
    ::flock(existing.get(), LOCK_SH);
    check_header(existing.get());
  } else if (errno != ENOENT) {
    throw SetupError(fmt::format("cannot read the columns of {}: {}; choose another file", name_,
                                 detail::error_text()));
  }
}

void CsvFile::check_header(int descriptor) const {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";  // Spreadsheets save one.
  constexpr std::size_t room_for_a_further_column = 256;
  std::string theirs = read_at(descriptor, 0, header_.size() + room_for_a_further_column);
  if (theirs.empty()) return;
  if (theirs.starts_with(byte_order_mark)) theirs.erase(0, byte_order_mark.size());
  theirs.resize(std::min(theirs.find_first_of("\r\n"), theirs.size()));
  if (theirs == header_) return;

  const std::string ours = header_ + ',';
  theirs += ',';
  const auto same = std::ranges::mismatch(ours, theirs).in1 - ours.begin();
  const std::size_t start = ours.substr(0, static_cast<std::size_t>(same)).rfind(',') + 1;
  const auto describe = [start](std::string_view header) {
    return start == header.size() ? "no column" : detail::quote(column_at(header, start));
  };
  throw SetupError(fmt::format(
      "cannot append to {}: its columns differ, with {} where this run has {}; choose another file",
      name_, describe(theirs), describe(ours)));
}

void CsvFile::write_row(std::span<const Value> cells) {
  std::string row = line_of(cells) + '\n';
  if (append_) {
    append_row(row);
    return;
  }
  if (file_.size_bytes() == 0) row = header_ + '\n' + row;
  file_.append(std::as_bytes(std::span{row}));
}

void CsvFile::append_row(const std::string& row) {
  const auto failure = [this] {
    return fmt::format("cannot append to {}: {}; check the folder and its free space", name_,
                       detail::error_text());
  };
  const detail::Descriptor file{
      ::open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666)};
  if (!file) throw Error(failure());
  ::flock(file.get(), LOCK_EX);
  check_header(file.get());  // Another process may have written one meanwhile.

  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  std::string text = size == 0 ? header_ + '\n' : "";
  if (size > 0 && read_at(file.get(), size - 1, 1) != "\n") text = '\n';
  text += row;
  if (jobs::write_all(file.get(), std::as_bytes(std::span{text})) == text.size()) return;
  const std::string message = failure();
  std::ignore = ::ftruncate(file.get(), size);
  throw Error(message);
}

}  // namespace headrace::bench
