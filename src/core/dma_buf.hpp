#pragma once

#include <cstddef>
#include <span>

#include "core/system.hpp"
#include "headrace/core/region.hpp"

namespace headrace::detail {

/// A GPU's own memory that is a whole number of these starts on a page, and so can be a dma-buf.
inline constexpr std::size_t dma_buf_granule_bytes = std::size_t{2} << 20;

/// Implemented by the `DeviceBackend` of a device whose own memory a NIC can write into.
class DmaBufExporter {
 public:
  virtual ~DmaBufExporter() = default;
  /// Throws SetupError.
  virtual Descriptor export_dma_buf(std::span<std::byte> memory) = 0;
};

/// A dma-buf over the whole of a region in a GPU's own memory, for a NIC to write into. Throws
/// SetupError where the GPU or its driver has none to give.
Descriptor export_dma_buf(const Region& region);

}  // namespace headrace::detail
