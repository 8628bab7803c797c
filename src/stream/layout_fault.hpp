#pragma once

#include <optional>
#include <string>

#include "headrace/stream/layout.hpp"

namespace headrace::detail {

struct LayoutFault {
  std::string path;     ///< Of the TOML key or table, such as "match[1].equals".
  std::string message;  ///< "why; what to do", naming the part.
};

/// The first thing that `Layout::validate()` refuses, in a form that can be traced to a line.
std::optional<LayoutFault> find_fault(const Layout& layout);

}  // namespace headrace::detail
