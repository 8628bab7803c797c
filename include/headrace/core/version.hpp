#pragma once

#include <string_view>

namespace headrace {

/// The version of the loaded library, as MAJOR.MINOR.PATCH.
std::string_view version() noexcept;

}  // namespace headrace
