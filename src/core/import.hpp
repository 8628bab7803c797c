#pragma once

#include <memory>
#include <span>

#include "core/export_wire.hpp"
#include "core/region_state.hpp"

namespace headrace::detail {

struct Imported {
  Memory memory;
  Descriptor lifeline;  ///< Hangs up once `memory.lender` has stopped saying `ok`.
  Descriptor bell;      ///< For a sync event: an eventfd that does not block.
};

/// The shared memory of a sync event, which is `size_bytes` long. Throws as `import_region()`.
Imported import_event(std::span<const std::byte> descriptor, std::size_t size_bytes,
                      const ImportOptions& options);

}  // namespace headrace::detail
