#pragma once

#include <memory>

#include "tasks/dma/backend.hpp"

namespace headrace::cuda {

/// For the GPU `ordinal`, which must be the thread's current one. Throws SetupError.
std::unique_ptr<detail::Executor> make_dma_executor(int ordinal, const Device& device,
                                                    NativeStream& stream);

}  // namespace headrace::cuda
