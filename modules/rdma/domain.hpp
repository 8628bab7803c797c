#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "headrace/core/region.hpp"

namespace headrace::rdma {

template <auto destroy>
struct Destroy {
  void operator()(auto* object) const noexcept { destroy(object); }
};

/// Owns an object of libibverbs or librdmacm.
template <typename Object, auto destroy>
using Handle = std::unique_ptr<Object, Destroy<destroy>>;

inline std::uint64_t address_of(const void* memory) noexcept {
  return reinterpret_cast<std::uintptr_t>(memory);
}

/// A protection domain on one port of a device, and that port's limits.
class Domain {
 public:
  /// Throws SetupError.
  Domain(ibv_context& verbs, std::uint8_t port);

  ibv_pd* get() const noexcept { return domain_.get(); }
  ibv_context* verbs() const noexcept { return domain_->context; }
  std::string_view name() const noexcept { return verbs()->device->name; }
  const ibv_device_attr& limits() const noexcept { return limits_; }
  std::size_t max_message_bytes() const noexcept { return max_message_bytes_; }

  /// Throws SetupError for the call that has just failed, by `errno`.
  [[noreturn]] void fail(std::string_view action) const;

 private:
  // librdmacm closes a device that was removed as soon as no identifier or list holds it.
  Handle<ibv_context*, rdma_free_devices> devices_{::rdma_get_devices(nullptr)};
  Handle<ibv_pd, ibv_dealloc_pd> domain_;
  ibv_device_attr limits_{};
  std::size_t max_message_bytes_ = 0;
};

/// A region that a domain's device may use, as `access` (IBV_ACCESS_*) says.
class Registration {
 public:
  /// The device knows the first byte as `address`, by default its own. The two must lie alike in
  /// their pages. Throws SetupError.
  Registration(std::shared_ptr<const Domain> domain, Region region, unsigned access,
               std::optional<std::uint64_t> address = {});

  const Region& region() const noexcept { return region_; }
  std::byte* data() const noexcept { return data_; }
  std::uint32_t local_key() const noexcept { return memory_->lkey; }
  std::uint32_t remote_key() const noexcept { return memory_->rkey; }

  /// For a registration at the region's own address.
  ibv_sge piece(const std::byte* from, std::size_t bytes) const noexcept {
    return {address_of(from), static_cast<std::uint32_t>(bytes), local_key()};
  }

 private:
  std::shared_ptr<const Domain> domain_;
  Region region_;
  std::byte* data_;
  Handle<ibv_mr, ibv_dereg_mr> memory_;
};

/// New host memory that only the device and this module use.
Registration register_scratch(std::shared_ptr<const Domain> domain, std::size_t size_bytes,
                              unsigned access);

}  // namespace headrace::rdma
