#include "net/shm/wire.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/text.hpp"
#include "headrace/core/error.hpp"

namespace headrace::net::shm {

Name::Name(const Uri& uri)
    : text("shm://" + uri.authority()), socket("headrace/shm/" + uri.authority()) {
  constexpr std::size_t max_bytes = 64;
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  const std::string& name = uri.authority();
  if (name.empty() || name.size() > max_bytes || !std::ranges::all_of(name, allowed)) {
    throw SetupError(fmt::format(
        "cannot use {}: write shm://NAME, with 1 to {} letters, digits, '.', '-' or '_'",
        detail::quote(uri.text()), max_bytes));
  }
}

}  // namespace headrace::net::shm
