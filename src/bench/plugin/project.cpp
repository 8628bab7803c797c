#include "bench/plugin/project.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "bench/plugin/table.hpp"
#include "core/system.hpp"
#include "core/text.hpp"
#include "jobs/output_file.hpp"

namespace headrace::bench::plugin {
namespace {

namespace fs = std::filesystem;

struct Template {
  std::string_view language;
  std::string_view file;
  std::string_view text;
};

// The files of plugins/template/.
constexpr std::array templates{
#include "bench/plugin/templates.inc"
};

// The prefix of headrace's own attributes, and what Meson allows no target to be called.
constexpr auto reserved_names = std::to_array<std::string_view>(
    {"plugin", "all", "benchmark", "clean", "coverage", "dist", "distcheck", "install", "phony",
     "reconfigure", "test", "uninstall"});

void check_name(const std::string& name) {
  if (!is_name(name) || name.starts_with('-')) {
    throw SetupError(fmt::format(
        "a plug-in cannot be named {}; use 1 to 64 letters, digits, _ and -", detail::quote(name)));
  }
  if (std::ranges::count(reserved_names, name) != 0 || name.starts_with("meson-")) {
    throw SetupError(fmt::format(
        "the name {0} is one that headrace or Meson keeps for itself; try my_{0}", name));
  }
}

std::string with_name(std::string_view text, std::string_view name) {
  constexpr std::string_view mark = "@NAME@";
  std::string filled{text};
  for (std::size_t at = 0; (at = filled.find(mark, at)) != std::string::npos;) {
    filled.replace(at, mark.size(), name);
  }
  return filled;
}

bool write_new_file(const fs::path& path, const std::string& text) {
  const detail::Descriptor file{
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  return file && jobs::write_all(file.get(), std::as_bytes(std::span{text})) == text.size();
}

}  // namespace

Project write_project(std::string_view folder, std::string_view language) {
  if (std::ranges::count(templates, language, &Template::language) == 0) {
    throw SetupError(
        fmt::format("--language cannot be {}; choose c or cuda", detail::quote(language)));
  }
  const fs::path root = folder.substr(0, folder.find_last_not_of('/') + 1);
  Project project{root.filename(), "sum"};
  check_name(project.name);
  if (::mkdir(root.c_str(), 0777) != 0) {
    const std::string why = detail::error_text();
    throw SetupError(
        fmt::format("cannot make the folder {}: {}; choose a new name or another place",
                    detail::quote(root.native()), why));
  }
  for (const Template& entry : templates) {
    if (entry.language != language) continue;
    const std::string& path = project.files.emplace_back(root / entry.file);
    if (!write_new_file(path, with_name(entry.text, project.name))) {
      const std::string why = detail::error_text();
      std::error_code ignored;
      fs::remove_all(root, ignored);
      throw SetupError(
          fmt::format("cannot write {}: {}; choose another place", detail::quote(path), why));
    }
  }
  return project;
}

}  // namespace headrace::bench::plugin
