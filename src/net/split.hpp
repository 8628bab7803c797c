#pragma once

#include <optional>

#include "headrace/core/region.hpp"
#include "net/uri.hpp"

namespace headrace::net {

/// Takes the option `split=host|device|off`, which says where payloads go apart from their headers.
/// Throws SetupError.
std::optional<MemoryKind> take_split(Uri& uri);

/// Payloads that are split off start on this boundary, so that a workload can read them in place.
inline constexpr std::size_t split_alignment = 256;

}  // namespace headrace::net
