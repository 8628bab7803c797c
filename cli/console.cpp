#include "console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "jobs/output_file.hpp"

namespace headrace::cli {
namespace {

/// If standard error fails, there is nowhere to say so.
void put(std::span<const char> text) { jobs::write_all(STDERR_FILENO, std::as_bytes(text)); }

}  // namespace

Console::Console() : terminal_(::isatty(STDERR_FILENO) == 1) {}

void Console::note(std::string_view text) { print(fmt::format("{}\n", text)); }

void Console::error(std::string_view text) { print(fmt::format("headrace: {}\n", text)); }

void Console::show_warning(std::string_view text) { print(fmt::format("warning: {}\n", text)); }

void Console::print(std::string_view lines) {
  clear_progress();
  put(lines);
}

void Console::clear_progress() {
  if (progress_columns_ != 0) show_progress("");
}

// Spaces and carriage returns work on every terminal, which escape sequences do not.
void Console::show_progress(std::string_view line) {
  if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    line = line.substr(0, size.ws_col - 1U);
  }
  fmt::memory_buffer text;
  fmt::format_to(std::back_inserter(text), "\r{:<{}}{}", line, progress_columns_,
                 line.empty() ? "\r" : "");
  put({text.data(), text.size()});
  progress_columns_ = line.size();
}

}  // namespace headrace::cli
