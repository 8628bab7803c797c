#include "bench/options.hpp"

#include <array>

namespace headrace::bench {
namespace {

constexpr std::array<std::string_view, 4> mode_names{"throughput", "bulk-latency",
                                                     "precision-latency", "max-bandwidth"};

}  // namespace

std::string_view to_string(Mode mode) noexcept {
  return mode_names[static_cast<std::size_t>(mode)];
}

}  // namespace headrace::bench
