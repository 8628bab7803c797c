#pragma once

#include <string>

#include "bench/plugin/table.hpp"

// Both run the plug-in's code in this process, and throw Fault.
namespace headrace::bench::plugin {

/// Loads the shared library at an absolute path, for as long as the process lasts: threads or
/// kernels of its own may outlive any call.
void* load_library(const std::string& path);

Table register_library(void* library);

}  // namespace headrace::bench::plugin
