#pragma once

#include <memory>

#include "tasks/sync/streams.hpp"

namespace headrace::cuda {

/// For the GPU `ordinal`, which must be the thread's current one. Throws SetupError.
std::unique_ptr<sync::Streams> make_sync_streams(int ordinal,
                                                 std::shared_ptr<sync::Counter> counter,
                                                 std::size_t side);

}  // namespace headrace::cuda
