#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "headrace/core/region.hpp"

namespace headrace::cuda {

/// Keeps host memory pinned, and mapped for every GPU at its own address, until the result is
/// dropped. Safe on any thread. Throws SetupError.
std::shared_ptr<void> pin(std::span<std::byte> memory, Access access);

}  // namespace headrace::cuda
