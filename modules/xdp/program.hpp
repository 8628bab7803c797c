#pragma once

#include <cstdint>
#include <memory>

#include "bpf/shared.h"
#include "core/system.hpp"
#include "interface.hpp"

struct bpf_object;

namespace headrace::xdp {

/// bpf/receive.c in the kernel. It is attached by a link, which goes with this object or with the
/// process. Everything that is not noexcept throws SetupError.
class Program {
 public:
  explicit Program(const Interface& interface);

  /// Attaches in the driver, or else after it. Returns 0, or why the interface cannot do that.
  int attach(const Interface& interface, bool native);

  void add_socket(std::uint32_t queue, int socket);

  /// Until this is called, every frame goes on to the kernel.
  void take(const net::raw::Flow& flow);

  Missed missed() const noexcept;

 private:
  int map(const char* name) const noexcept;
  void update(const char* map_name, std::uint32_t key, const void* value);

  std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
  detail::Descriptor link_;
};

}  // namespace headrace::xdp
