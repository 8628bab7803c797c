#pragma once

#include "compute/backend.hpp"

namespace headrace::compute {

/// The back end that runs the context's tasks. It lives as long as the context.
Backend& backend_of(const Context& context) noexcept;

}  // namespace headrace::compute
