#include "buffers.hpp"

#include <fmt/format.h>
#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "eal.hpp"

namespace headrace::dpdk {
namespace {

using Store = ReceivePool::Store;

// mlx5 registers only the pages in which a buffer starts, so no page is smaller than a buffer. A
// region of whole host pages of this size starts on one, and on a GPU on one of the GPU's.
constexpr std::size_t host_page_bytes = 2 * detail::mib;
constexpr std::size_t gpu_page_bytes = 64 * detail::kib;

constexpr const char* order_name = "headrace_rising";

struct Retired {
  struct Pool {
    rte_mempool* mempool;
    std::shared_ptr<void> memory;
  };
  std::mutex mutex;
  std::vector<Pool> pools;
};

// Never destroyed, since the device that a region is registered with may be gone by then.
Retired& retired() {
  static Retired& instance = *new Retired;
  return instance;
}

Mempool retiring(rte_mempool* mempool, std::shared_ptr<void> memory) {
  return {mempool, [memory = std::move(memory)](rte_mempool* unused) {
            const std::lock_guard lock{retired().mutex};
            retired().pools.push_back({unused, memory});
          }};
}

std::string new_name() {
  static std::atomic<unsigned> made{0};
  return fmt::format("headrace{}", made++);
}

[[noreturn]] void fail_to_allocate(std::size_t count) {
  fail(fmt::format("cannot make {} mbufs", count), rte_errno,
       "give DPDK more memory: `sudo sysctl vm.nr_hugepages=1024`, or with --no-huge add -m 512");
}

Store& store_of(const rte_mempool* mempool) noexcept {
  return *static_cast<Store*>(mempool->pool_config);
}

/// A mempool driver that hands out buffers at rising addresses, so that a GPU copies long runs.
int register_rising_order() {
  rte_mempool_ops driver{};
  fmt::format_to(driver.name, "{}", order_name);
  driver.alloc = [](rte_mempool*) { return 0; };
  driver.enqueue = [](rte_mempool* mempool, void* const* mbufs, unsigned count) {
    Store& store = store_of(mempool);
    for (const void* mbuf : std::span{mbufs, count}) store.order.give(store.mbufs.index_of(mbuf));
    return 0;
  };
  driver.dequeue = [](rte_mempool* mempool, void** mbufs, unsigned count) {
    Store& store = store_of(mempool);
    if (store.order.available() < count) return -ENOBUFS;
    store.order.take(count, [&mbufs, all = store.mbufs](std::size_t at) { *mbufs++ = all.at(at); });
    return 0;
  };
  driver.get_count = [](const rte_mempool* mempool) {
    return static_cast<unsigned>(store_of(mempool).order.available());
  };
  return rte_mempool_register_ops(&driver);
}

/// As `rte_pktmbuf_pool_create_extbuf()` does, which has no choice of mempool driver.
void pin_buffer(rte_mempool* mempool, rte_mbuf* mbuf, std::byte* buffer) noexcept {
  mbuf->buf_addr = buffer;
  rte_mbuf_iova_set(mbuf, reinterpret_cast<std::uintptr_t>(buffer));
  mbuf->buf_len = rte_pktmbuf_data_room_size(mempool);
  mbuf->pool = mempool;
  mbuf->ol_flags = RTE_MBUF_F_EXTERNAL;
  rte_mbuf_refcnt_set(mbuf, 1);
  rte_pktmbuf_reset(mbuf);
  mbuf->shinfo = reinterpret_cast<rte_mbuf_ext_shared_info*>(mbuf + 1);
  mbuf->shinfo->fcb_opaque = mbuf;
  mbuf->shinfo->free_cb = [](void* /*buffer*/, void* opaque) {
    auto* const owner = static_cast<rte_mbuf*>(opaque);
    rte_mbuf_ext_refcnt_set(owner->shinfo, 1);
    rte_pktmbuf_reset(owner);
    rte_mbuf_raw_free(owner);
  };
  rte_mbuf_ext_refcnt_set(mbuf->shinfo, 1);
}

Mempool make_mempool(const std::shared_ptr<Store>& store, std::size_t buffer_bytes, int socket) {
  constexpr std::size_t header_bytes = RTE_MEMPOOL_ALIGN;
  static_assert(header_bytes + sizeof(rte_mbuf) + sizeof(rte_mbuf_ext_shared_info) <=
                MbufArray::step_bytes);
  [[maybe_unused]] static const int registered = register_rising_order();

  const std::size_t bytes = store->mbufs.count * MbufArray::step_bytes;
  store->elements = {rte_zmalloc_socket(nullptr, bytes, MbufArray::step_bytes, socket), rte_free};
  std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> mempool{
      rte_mempool_create_empty(new_name().c_str(), static_cast<unsigned>(store->mbufs.count),
                               MbufArray::step_bytes - header_bytes, 0,
                               sizeof(rte_pktmbuf_pool_private), socket, RTE_MEMPOOL_F_NO_SPREAD),
      rte_mempool_free};
  if (!store->elements || !mempool ||
      rte_mempool_set_ops_byname(mempool.get(), order_name, store.get()) != 0) {
    fail_to_allocate(store->mbufs.count);
  }
  rte_pktmbuf_pool_private settings{.mbuf_data_room_size = static_cast<std::uint16_t>(buffer_bytes),
                                    .flags = RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF};
  rte_pktmbuf_pool_init(mempool.get(), &settings);

  // A driver hears of the mempool as soon as it is populated, so its mbufs are made first.
  auto* const elements = static_cast<char*>(store->elements.get());
  store->mbufs.first = reinterpret_cast<std::uintptr_t>(elements) + header_bytes;
  std::byte* const buffers = store->region.buffer().data();
  for (std::size_t index = 0; index < store->mbufs.count; ++index) {
    pin_buffer(mempool.get(), store->mbufs.at(index), buffers + index * buffer_bytes);
  }
  if (mempool->header_size != header_bytes || mempool->trailer_size != 0 ||
      rte_mempool_populate_iova(mempool.get(), elements, rte_malloc_virt2iova(elements), bytes,
                                nullptr, nullptr) != static_cast<int>(store->mbufs.count)) {
    fail_to_allocate(store->mbufs.count);
  }
  return retiring(mempool.release(), store);
}

/// DPDK 22.11 takes no dma-buf: mlx5 registers a GPU's memory by address, through nvidia-peermem.
std::shared_ptr<void> map_for_dma(const Buffer& memory, rte_device* nic) {
  std::byte* const start = memory.data();
  const std::size_t bytes = memory.size_bytes();
  const auto iova = reinterpret_cast<std::uintptr_t>(start);
  const std::string problem =
      fmt::format("cannot let {} write into {} of {} memory", rte_dev_name(nic),
                  detail::format_size(bytes), memory.on_host() ? "host" : "GPU");
  if (rte_extmem_register(start, bytes, nullptr, 0,
                          memory.on_host() ? host_page_bytes : gpu_page_bytes) != 0) {
    fail(problem, rte_errno, "open fewer queues");
  }
  // A bus with no mapping to make says ENOTSUP. VFIO fails without setting rte_errno.
  rte_errno = 0;
  const bool mapped = rte_dev_dma_map(nic, start, iova, bytes) == 0;
  if (const int code = rte_errno; !mapped && (code != ENOTSUP || !memory.on_host())) {
    rte_extmem_unregister(start, bytes);
    fail(problem, code,
         memory.on_host()
             ? "run `sudo prlimit --pid $$ --memlock=unlimited`, and check in `dmesg` that the "
               "IOMMU has 48-bit addresses"
             : "it takes an mlx5 port and `sudo modprobe nvidia-peermem`; or write split=host");
  }
  return {start, [=](void*) {
            if (mapped) rte_dev_dma_unmap(nic, start, iova, bytes);
            rte_extmem_unregister(start, bytes);
          }};
}

}  // namespace

void free_retired_pools() noexcept {
  const std::lock_guard lock{retired().mutex};
  std::erase_if(retired().pools, [](const Retired::Pool& pool) {
    if (rte_mempool_full(pool.mempool) == 0) return false;
    rte_mempool_free(pool.mempool);
    return true;
  });
}

Mempool make_send_pool(std::size_t count, std::size_t frame_bytes, int socket) {
  free_retired_pools();
  rte_mempool* const mempool = rte_pktmbuf_pool_create_by_ops(
      new_name().c_str(), static_cast<unsigned>(count), 0, 0,
      static_cast<std::uint16_t>(RTE_PKTMBUF_HEADROOM + frame_bytes), socket, "ring_mp_mc");
  if (mempool == nullptr) fail_to_allocate(count);
  return retiring(mempool, nullptr);
}

ReceivePool::ReceivePool(const Device& device, const Shape& shape, rte_device* nic, int socket) {
  const std::size_t bytes = detail::round_up(shape.buffers * shape.buffer_bytes, host_page_bytes);
  store_ = std::make_shared<Store>(
      Store{Region::allocate(bytes, device, shape.kind), {bytes / shape.buffer_bytes}});
  mapping_ = map_for_dma(region().buffer(), nic);
  mempool_ = make_mempool(store_, shape.buffer_bytes, socket);
}

}  // namespace headrace::dpdk
