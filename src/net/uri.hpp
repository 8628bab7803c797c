#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace headrace::net {

/// SCHEME://AUTHORITY?KEY=VALUE&..., or a path. A transport takes the options that it knows and
/// then calls `refuse_unknown()`. Everything here throws SetupError.
class Uri {
 public:
  explicit Uri(std::string_view text);

  const std::string& text() const noexcept { return text_; }
  /// In lower case. Empty for a path.
  const std::string& scheme() const noexcept { return scheme_; }
  const std::string& authority() const noexcept { return authority_; }

  std::optional<std::string> take(std::string_view key);
  std::optional<std::uint64_t> take_count(std::string_view key);
  std::optional<std::uint64_t> take_size(std::string_view key);
  std::optional<double> take_number(std::string_view key);
  /// on, off, 1, 0, true or false.
  std::optional<bool> take_switch(std::string_view key);

  void refuse_unknown() const;

 private:
  template <typename Number>
  std::optional<Number> take_parsed(std::string_view key, std::string_view expected);
  [[noreturn]] void refuse_value(std::string_view key, std::string_view value,
                                 std::string_view expected) const;

  std::string text_;
  std::string scheme_;
  std::string authority_;
  std::vector<std::pair<std::string, std::string>> options_;
  std::vector<std::string> known_;
};

}  // namespace headrace::net
