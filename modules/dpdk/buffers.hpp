#pragma once

#include <rte_config.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "headrace/core/region.hpp"
#include "rising_order.hpp"

// NOLINTBEGIN(readability-identifier-naming): DPDK's names.
struct rte_device;
struct rte_mbuf;
struct rte_mempool;
// NOLINTEND(readability-identifier-naming)

namespace headrace::dpdk {

/// A driver may keep mbufs after its port has stopped, and a ring hands them to another port. So a
/// mempool that is let go of lasts until a `free_retired_pools()` finds it whole.
using Mempool = std::shared_ptr<rte_mempool>;
void free_retired_pools() noexcept;

/// Plain mbufs in DPDK's own memory, for any thread. Throws SetupError.
Mempool make_send_pool(std::size_t count, std::size_t frame_bytes, int socket);

/// Mbufs that lie at even steps, so that a number names one.
struct MbufArray {
  /// The mempool's header, the mbuf, and what describes its external buffer. It divides a page, so
  /// that the mempool leaves no gaps.
  static constexpr std::size_t step_bytes = std::size_t{4} * RTE_CACHE_LINE_SIZE;

  std::size_t count = 0;
  std::uintptr_t first = 0;

  /// At least `count` for an mbuf of another pool.
  std::size_t index_of(const void* mbuf) const noexcept {
    return (reinterpret_cast<std::uintptr_t>(mbuf) - first) / step_bytes;
  }
  rte_mbuf* at(std::size_t index) const noexcept {
    return reinterpret_cast<rte_mbuf*>(first + index * step_bytes);
  }
};

/// The mbufs of one receive queue, whose data lies in a region. One thread at a time.
class ReceivePool {
 public:
  struct Shape {
    std::size_t buffers = 0;       ///< At least.
    std::size_t buffer_bytes = 0;  ///< With any headroom.
    MemoryKind kind = MemoryKind::host;
  };

  /// Lets `nic` write into the region for as long as this lives. Throws SetupError.
  ReceivePool(const Device& device, const Shape& shape, rte_device* nic, int socket);

  rte_mempool* mempool() const noexcept { return mempool_.get(); }
  const Region& region() const noexcept { return store_->region; }
  MbufArray mbufs() const noexcept { return store_->mbufs; }
  std::size_t available() const noexcept { return store_->order.available(); }
  /// Frees an mbuf of one segment without touching it.
  void give(std::size_t index) noexcept { store_->order.give(index); }

  /// What the mempool's own functions work on.
  struct Store {
    Region region;
    MbufArray mbufs;
    RisingOrder order{mbufs.count};
    std::shared_ptr<void> elements = {};
  };

 private:
  std::shared_ptr<Store> store_;
  Mempool mempool_;
  std::shared_ptr<void> mapping_;
};

}  // namespace headrace::dpdk
