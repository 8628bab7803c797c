#include "bench/plugin/library.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "bench/plugin/discovery.hpp"
#include "core/system.hpp"

namespace headrace::bench::plugin {
namespace {

/// The fields read here lie in the same place in a 32-bit file.
Elf64_Ehdr read_elf_header(const std::string& path) {
  // Opening a pipe would otherwise wait for a writer.
  const detail::Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (!file) {
    throw Fault(Layer::load, "unreadable",
                fmt::format("cannot open it: {}; check its path and rights", detail::error_text()));
  }
  Elf64_Ehdr header{};
  if (::pread(file.get(), &header, sizeof header, 0) != sizeof header ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    throw Fault(Layer::load, "not_a_library",
                "it is no shared library; name the .so file that the build made");
  }
  return header;
}

std::string architecture(const Elf64_Ehdr& header) {
  const bool big = header.e_ident[EI_DATA] == ELFDATA2MSB;
  const unsigned machine = big ? __builtin_bswap16(header.e_machine) : header.e_machine;
  const std::string name = machine == EM_X86_64    ? "x86-64"
                           : machine == EM_AARCH64 ? "AArch64"
                           : machine == EM_386     ? "x86"
                                                   : fmt::format("ELF machine {}", machine);
  return fmt::format("{}{} ({}-bit)", big ? "big-endian " : "", name,
                     header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32);
}

Fault explain_load_error(const std::string& error) {
  const auto has = [&](std::string_view words) { return error.find(words) != std::string::npos; };
  if (has("undefined symbol")) {
    return {Layer::build, "unresolved_symbol",
            error + "; link the library that defines it (-Wl,--no-undefined finds every one)"};
  }
  if (has("cannot open shared object file") || has("not found (required by")) {
    return {Layer::load, "missing_dependency",
            error + "; install it, or put its folder in LD_LIBRARY_PATH (`ldd` lists them all)"};
  }
  return {Layer::load, "not_a_library", error + "; build it again, with -shared -fPIC"};
}

}  // namespace

void* load_library(const std::string& path) {
  // The dynamic linker would say of another machine's library that there is no such file.
  const std::string theirs = architecture(read_elf_header(path));
  const std::string ours = architecture(read_elf_header(headrace_library()));
  if (theirs != ours) {
    throw Fault(Layer::build, "wrong_architecture",
                fmt::format("it is built for {}, and this machine is {}; build it with this "
                            "machine's compiler",
                            theirs, ours));
  }
  void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw explain_load_error(one_line(::dlerror(), 4096));
  return library;
}

Table register_library(void* library) {
  const auto entry =
      reinterpret_cast<decltype(&headrace_plugin_entry)>(::dlsym(library, "headrace_plugin_entry"));
  if (entry == nullptr) {
    throw Fault(Layer::registration, "no_entry_point",
                "it exports no headrace_plugin_entry; define that as headrace/plugin.h declares "
                "it, in a file that includes the header");
  }
  return read_table(entry(HEADRACE_PLUGIN_VERSION));
}

}  // namespace headrace::bench::plugin
