#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/value.hpp"

namespace headrace::bench {

/// An option that a step declares. It is set by `--attribute NAME=VALUE`, shown by `--help` and
/// `--query`, and listed among a result's parameters. A number can be swept.
struct Attribute {
  enum class Type : std::uint8_t { boolean, integer, real, text };

  /// `name` is "LIBRARY.KEY". Users may put "doca_" before it, and swap '-' and '_'.
  static Attribute boolean(std::string name, bool fallback, std::string help);
  /// Also takes sizes such as "16K".
  static Attribute integer(std::string name, std::int64_t fallback, std::int64_t least,
                           std::int64_t most, std::string help);
  static Attribute real(std::string name, double fallback, double least, double most,
                        std::string help);
  static Attribute text(std::string name, std::string fallback, std::string help);
  /// The first choice is the default.
  static Attribute choice(std::string name, std::vector<std::string> choices, std::string help);

  bool numeric() const noexcept { return type == Type::integer || type == Type::real; }
  /// Throws SetupError unless `typed` is of the type and in range.
  Value parse(std::string_view typed) const;
  /// "1 to 12", "sha256, sha1, sha512".
  std::string range_text() const;

  std::string name;
  Type type = Type::text;
  Value fallback;
  Value least;  ///< Of a number, as is `most`.
  Value most;
  std::vector<std::string> choices;  ///< Of text. Empty if any will do.
  std::string help;
};

/// A checked value, given or default, for each attribute of a pipeline's steps, by declared name.
struct AttributeValues {
  bool boolean(const std::string& name) const { return std::get<bool>(all.at(name)); }
  std::int64_t integer(const std::string& name) const {
    return std::get<std::int64_t>(all.at(name));
  }
  /// An integer whose range has no negative number.
  std::size_t count(const std::string& name) const {
    return static_cast<std::size_t>(integer(name));
  }
  double real(const std::string& name) const { return std::get<double>(all.at(name)); }
  const std::string& text(const std::string& name) const {
    return std::get<std::string>(all.at(name));
  }

  NamedValues all;
};

std::string_view without_doca(std::string_view name) noexcept;

/// What the spellings of one step or attribute have in common: no "doca_", and '-' for '_'.
std::string plain_name(std::string_view name);

/// `text` without the double quotes around it, if it has them.
std::string_view unquoted(std::string_view text) noexcept;

}  // namespace headrace::bench
