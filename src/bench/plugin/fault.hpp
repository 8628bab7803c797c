#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "headrace/core/error.hpp"

namespace headrace::bench::plugin {

/// In the order in which a plug-in passes them.
enum class Layer : std::uint8_t { build, load, registration, call };

constexpr std::string_view to_string(Layer layer) noexcept {
  constexpr std::string_view names[] = {"build", "load", "registration", "call"};
  return names[static_cast<std::size_t>(layer)];
}

/// What is wrong with a plug-in, as against the settings or the machine.
class Fault : public Error {
 public:
  /// `cause` is one of the words that docs/plugins.md lists. `detail` says what happened, and what
  /// to do.
  Fault(Layer layer, std::string cause, std::string detail)
      : Error(std::string{to_string(layer)} + " failed (" + cause + "): " + detail),
        layer_(layer),
        cause_(std::move(cause)),
        detail_(std::move(detail)) {}

  Layer layer() const noexcept { return layer_; }
  const std::string& cause() const noexcept { return cause_; }
  const std::string& detail() const noexcept { return detail_; }

 private:
  Layer layer_;
  std::string cause_;
  std::string detail_;
};

}  // namespace headrace::bench::plugin
