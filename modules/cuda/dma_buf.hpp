#pragma once

#include <cstddef>
#include <span>

#include "core/system.hpp"

namespace headrace::cuda {

/// A dma-buf over whole pages of the current GPU's memory. Throws SetupError.
detail::Descriptor export_dma_buf(std::span<std::byte> memory);

}  // namespace headrace::cuda
