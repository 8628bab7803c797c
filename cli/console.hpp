#pragma once

#include <fmt/format.h>

#include <array>
#include <string_view>
#include <utility>

#include "jobs/outcome.hpp"

namespace headrace::cli {

/// Standard error: messages, and on a terminal a line of progress that they replace.
class Console final : public jobs::Messages {
 public:
  Console();

  void note(std::string_view text) override;
  void error(std::string_view text);
  /// Whole lines, as they are.
  void print(std::string_view lines);

  /// Allocates nothing.
  template <typename... Arguments>
  void progress(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    if (!terminal_) return;
    std::array<char, 160> line{};
    const auto written =
        fmt::format_to_n(line.data(), line.size(), format, std::forward<Arguments>(arguments)...);
    show_progress({line.data(), written.out});
  }
  void clear_progress();

 private:
  void show_warning(std::string_view text) override;
  void show_progress(std::string_view line);

  bool terminal_;
  std::size_t progress_columns_ = 0;
};

}  // namespace headrace::cli
