#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>

namespace headrace::bench {

/// A setting or a figure. With nothing in it, it is null in JSON and an empty cell in CSV.
using Value = std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string>;

using NamedValues = std::map<std::string, Value, std::less<>>;

/// As a user would type it.
std::string to_text(const Value& value);

}  // namespace headrace::bench
