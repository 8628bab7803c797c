#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace headrace::bench::plugin {

struct Project {
  std::string name;
  std::string workload;
  std::vector<std::string> files;
};

/// Writes a plug-in's project into a new folder, or leaves nothing and throws SetupError.
Project write_project(std::string_view folder, std::string_view language);

}  // namespace headrace::bench::plugin
