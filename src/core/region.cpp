#include "headrace/core/region.hpp"

#include <fmt/format.h>

#include <cstring>
#include <utility>

#include "core/device_backend.hpp"
#include "core/host.hpp"

namespace headrace {

struct detail::RegionState {
  Device device;
  std::shared_ptr<std::byte> owned;  // Null for the caller's memory.
  std::span<std::byte> memory;
  Access access;
  Registration registration;  // Last, so that it ends before the memory is freed.
};

namespace {

void require_some(std::size_t size_bytes) {
  if (size_bytes == 0) throw SetupError("cannot make a region of 0 bytes; give it some memory");
}

std::shared_ptr<const detail::RegionState> make_state(const Device& device,
                                                      std::shared_ptr<std::byte> owned,
                                                      std::span<std::byte> memory, Access access) {
  require_some(memory.size());
  return std::make_shared<const detail::RegionState>(detail::RegionState{
      device, std::move(owned), memory, access, device.backend().register_memory(memory, access)});
}

}  // namespace

Region::Region(std::shared_ptr<const detail::RegionState> state) noexcept
    : state_(std::move(state)) {}

Region::Region(std::span<std::byte> memory, const Device& device, Access access)
    : state_(make_state(device, nullptr, memory, access)) {}

Region Region::allocate(std::size_t size_bytes, const Device& device, MemoryKind kind) {
  require_some(size_bytes);
  const std::shared_ptr<std::byte> memory = kind == MemoryKind::host
                                                ? detail::allocate_host(size_bytes)
                                                : device.backend().allocate(size_bytes);
  return Region{make_state(device, memory, {memory.get(), size_bytes}, Access::read_write)};
}

Buffer Region::buffer() const noexcept {
  return {state_.get(), state_->memory.data(), state_->memory.size()};
}

Buffer Region::buffer(std::size_t offset, std::size_t size_bytes) const {
  return buffer().slice(offset, size_bytes);
}

bool Buffer::on_host() const noexcept {
  return region_ == nullptr || region_->registration.kind == MemoryKind::host;
}

Buffer Buffer::slice(std::size_t offset, std::size_t size_bytes) const {
  if (offset > size_bytes_ || size_bytes > size_bytes_ - offset) {
    throw SetupError(fmt::format("{} bytes at offset {} lie outside a buffer of {} bytes",
                                 size_bytes, offset, size_bytes_));
  }
  return {region_, data_ + offset, size_bytes};
}

Status Buffer::check(const Device& device, Access access) const noexcept {
  if (empty()) return Status::ok;
  if (&region_->device.backend() != &device.backend()) return Status::not_registered;
  if (access == Access::read_write && region_->access == Access::read_only) {
    return Status::access_denied;
  }
  return Status::ok;
}

void Buffer::read(std::span<std::byte> to) const {
  const Buffer part = slice(0, to.size());
  if (part.empty()) return;
  (on_host() ? *detail::host_device() : region_->device.backend())
      .copy(to.data(), data_, to.size());
}

void Buffer::write(std::span<const std::byte> from) const {
  const Buffer part = slice(0, from.size());
  if (part.empty()) return;
  if (region_->access == Access::read_only) {
    throw SetupError("cannot write to a read-only region; register it as read_write");
  }
  (on_host() ? *detail::host_device() : region_->device.backend())
      .copy(data_, from.data(), from.size());
}

}  // namespace headrace
