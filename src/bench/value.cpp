#include "bench/value.hpp"

#include <fmt/format.h>

#include <type_traits>

namespace headrace::bench {

std::string to_text(const Value& value) {
  return std::visit(
      []<typename Held>(const Held& held) {
        if constexpr (std::is_same_v<Held, std::monostate>) {
          return std::string{};
        } else {
          return fmt::format("{}", held);
        }
      },
      value);
}

}  // namespace headrace::bench
