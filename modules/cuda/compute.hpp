#pragma once

#include <memory>

#include "compute/backend.hpp"

namespace headrace::cuda {

/// For the GPU `ordinal`, which must be the thread's current one. Throws SetupError.
std::unique_ptr<compute::Backend> make_compute_backend(int ordinal, const Device& device,
                                                       const compute::Config& config);

}  // namespace headrace::cuda
