#pragma once

#include <string>
#include <string_view>
#include <vector>

// Finds files, and runs none of them.
namespace headrace::bench::plugin {

struct Location {
  std::string name;  ///< The file's, up to its first dot.
  std::string path;  ///< Absolute.
};

struct Folder {
  std::string path;
  std::string origin;   ///< "HEADRACE_PLUGIN_PATH" or "installed".
  std::string problem;  ///< Why it was not searched, if it was not.
  std::vector<Location> plugins;
};

/// In the order of search. The first plug-in of a name hides the others.
std::vector<Folder> search_folders();

/// Those that are not hidden.
std::vector<Location> visible_plugins();

/// `word` is a path if it has a slash, and otherwise a name to search for. Throws SetupError.
Location locate(std::string_view word);

/// The absolute path of libheadrace.so, and of something in the same folder.
std::string headrace_library();
std::string beside_library(std::string_view relative_path);

}  // namespace headrace::bench::plugin
