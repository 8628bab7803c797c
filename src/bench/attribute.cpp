#include "bench/attribute.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "core/text.hpp"
#include "headrace/core/error.hpp"

namespace headrace::bench {
namespace {

template <typename Number>
std::optional<Number> read_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<std::int64_t> read_integer(std::string_view text) {
  if (const auto number = read_number<std::int64_t>(text)) return number;
  try {
    const std::uint64_t size = detail::parse_size(text, "");
    return std::in_range<std::int64_t>(size) ? std::optional{static_cast<std::int64_t>(size)}
                                             : std::nullopt;
  } catch (const SetupError&) {
    return std::nullopt;
  }
}

template <typename Number>
bool in_range(const std::optional<Number>& number, const Attribute& attribute) {
  return number && *number >= std::get<Number>(attribute.least) &&
         *number <= std::get<Number>(attribute.most);
}

}  // namespace

Attribute Attribute::boolean(std::string name, bool fallback, std::string help) {
  return {std::move(name), Type::boolean, fallback, {}, {}, {}, std::move(help)};
}

Attribute Attribute::integer(std::string name, std::int64_t fallback, std::int64_t least,
                             std::int64_t most, std::string help) {
  return {std::move(name), Type::integer, fallback, least, most, {}, std::move(help)};
}

Attribute Attribute::real(std::string name, double fallback, double least, double most,
                          std::string help) {
  return {std::move(name), Type::real, fallback, least, most, {}, std::move(help)};
}

Attribute Attribute::text(std::string name, std::string fallback, std::string help) {
  return {std::move(name), Type::text, std::move(fallback), {}, {}, {}, std::move(help)};
}

Attribute Attribute::choice(std::string name, std::vector<std::string> choices, std::string help) {
  Attribute attribute = text(std::move(name), choices.front(), std::move(help));
  attribute.choices = std::move(choices);
  return attribute;
}

Value Attribute::parse(std::string_view typed) const {
  std::string advice = "choose " + range_text();
  switch (type) {
    case Type::boolean:
      if (typed == "true" || typed == "1") return true;
      if (typed == "false" || typed == "0") return false;
      break;
    case Type::integer:
      if (const auto number = read_integer(typed); number && in_range(number, *this))
        return *number;
      advice = "choose a whole number from " + range_text();
      break;
    case Type::real:
      if (const auto number = read_number<double>(typed); number && in_range(number, *this)) {
        return *number;
      }
      break;
    case Type::text:
      if (choices.empty() || std::ranges::find(choices, typed) != choices.end()) {
        return std::string{typed};
      }
      advice =
          detail::suggest(typed, std::vector<std::string_view>(choices.begin(), choices.end()));
      break;
  }
  throw SetupError(fmt::format("{} cannot be {}; {}", name, detail::quote(typed), advice));
}

std::string Attribute::range_text() const {
  if (type == Type::boolean) return "true or false";
  if (type != Type::text) return fmt::format("{} to {}", to_text(least), to_text(most));
  return choices.empty() ? "any text" : fmt::format("{}", fmt::join(choices, ", "));
}

std::string_view without_doca(std::string_view name) noexcept {
  constexpr std::string_view prefix = "doca_";
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

std::string plain_name(std::string_view name) {
  std::string plain{without_doca(name)};
  std::ranges::replace(plain, '_', '-');
  return plain;
}

std::string_view unquoted(std::string_view text) noexcept {
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace headrace::bench
