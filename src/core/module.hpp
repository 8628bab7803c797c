#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/device_backend.hpp"

namespace headrace::detail {

/// What a shared object in lib/headrace/ gives the library. A layer finds its own interface on it
/// by `dynamic_cast`. It is made once and lasts as long as the process.
class Module {
 public:
  virtual ~Module() = default;
  virtual std::vector<std::shared_ptr<DeviceBackend>> devices() const { return {}; }
};

/// Loads the module on first use. Throws SetupError with `module_problem()`.
Module& load_module(std::string_view name);

/// Why the module cannot be used and what to do, or nothing if it can.
std::string module_problem(std::string_view name);

}  // namespace headrace::detail

/// Defines a module's entry points. The constructor of `Type` throws SetupError if it cannot work.
#define HEADRACE_MODULE(Type)                                                   \
  extern "C" const char* headrace_module_version() { return HEADRACE_VERSION; } \
  extern "C" headrace::detail::Module* headrace_module_create() { return new (Type); }
