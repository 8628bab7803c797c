#pragma once

#include <fmt/format.h>

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "core/module.hpp"

namespace headrace::test {

inline std::optional<std::string> why_no_dpdk() {
  const std::string problem = detail::module_problem("dpdk");
  return problem.empty() ? std::nullopt : std::optional{problem};
}

/// A virtual port of its own. Every test of a process must start the EAL alike.
class VirtualPort {
 public:
  /// `arguments` starts with a comma.
  explicit VirtualPort(std::string_view driver, std::string_view arguments = "") {
    static std::atomic<int> made{0};
    name = fmt::format("{}{}", driver, made++);
    uri_ = fmt::format("dpdk://?eal=--no-pci+--no-huge+-m+256&vdev={}{}", name, arguments);
  }

  std::string source(std::string_view more = "") const {
    return fmt::format("{}&port=5000{}", uri_, more);
  }
  std::string destination(std::string_view more = "&mac=02:00:00:00:00:02") const {
    return fmt::format("{}&to=10.77.0.2:5000&local=10.77.0.1{}", uri_, more);
  }

  std::string name;

 private:
  std::string uri_;
};

}  // namespace headrace::test
