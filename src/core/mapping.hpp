#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "core/region_state.hpp"

namespace headrace::detail {

/// Zeroed host memory, already faulted in, as `options` say. Throws SetupError.
Memory allocate_pages(std::size_t size_bytes, const AllocateOptions& options);

/// The size of a regular file or a dma-buf, or 0 for anything else.
std::size_t mappable_bytes(int file) noexcept;

/// Whether a mapping of the file is safe from its being cut short.
bool cannot_shrink(int file) noexcept;

/// Shares the front of a file. Null, with errno set, if the system refuses.
std::shared_ptr<std::byte> map_file(int file, std::size_t size_bytes, Access access);

/// Why this process cannot use `memory` in that way, or nothing if it can.
std::string_view mapping_problem(std::span<const std::byte> memory, Access access);

}  // namespace headrace::detail
