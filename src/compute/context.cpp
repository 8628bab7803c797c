#include "headrace/compute/context.hpp"

#include <fmt/format.h>

#include "compute/access.hpp"
#include "compute/cpu_backend.hpp"
#include "core/arithmetic.hpp"
#include "core/host.hpp"

namespace headrace::compute {
namespace {

void require_range(std::string_view name, std::size_t value, std::size_t least, std::size_t most) {
  if (value < least || value > most) {
    throw SetupError(fmt::format("cannot make a compute context: {} is {}; choose {} to {}", name,
                                 value, least, most));
  }
}

std::unique_ptr<Backend> open_backend(const Device& device, const Config& config) {
  require_range("depth", config.depth, 1, std::size_t{1} << 20);
  require_range("max_placements", config.max_placements, 1, std::size_t{1} << 24);
  require_range("staging_bytes", config.staging_bytes, 0, 4 * detail::gib);

  if (&device.backend() == detail::host_device().get()) return open_cpu_backend(device, config);
  auto* const provider = dynamic_cast<Provider*>(&device.backend());
  if (provider == nullptr) {
    throw SetupError(
        fmt::format("cannot make a compute context: {} does not compute; `headrace devices` lists "
                    "those that do",
                    device.name()));
  }
  return provider->open_compute(device, config);
}

}  // namespace

Context::Context(Engine& engine, const Device& device, const Config& config)
    : TaskContext(engine, device, config.depth, open_backend(device, config)) {}

NativeStream Context::stream() const noexcept { return {backend_of(*this).stream().get()}; }

Backend& backend_of(const Context& context) noexcept {
  return static_cast<Backend&>(context.executor());
}

}  // namespace headrace::compute
