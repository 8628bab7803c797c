#include "core/mapping.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>

#include "core/arithmetic.hpp"
#include "core/host.hpp"
#include "core/text.hpp"

namespace headrace::detail {
namespace {

bool is_dma_buf(int file) noexcept {
  struct statfs system{};
  return ::fstatfs(file, &system) == 0 && system.f_type == DMA_BUF_MAGIC;
}

/// The unit in which a file is mapped and unmapped, if that is more than a page.
std::size_t granule_bytes(int file) noexcept {
  struct statfs system{};
  const bool huge = ::fstatfs(file, &system) == 0 && system.f_type == HUGETLBFS_MAGIC;
  return huge ? static_cast<std::size_t>(system.f_bsize) : 1;
}

/// Returns the size of one.
std::size_t require_huge_pages(std::size_t size_bytes) {
  const auto failure = [&](std::string_view cause) {
    return SetupError(
        fmt::format("cannot allocate {} in huge pages: {}", format_size(size_bytes), cause));
  };
  const std::size_t page_bytes = meminfo("Hugepagesize").value_or(0) * kib;
  if (page_bytes == 0) throw failure("this kernel has none; leave huge_pages off");
  const std::size_t needed = (size_bytes - 1) / page_bytes + 1;
  const std::size_t free = meminfo("HugePages_Free").value_or(0);
  const std::size_t unreserved = free - std::min(free, meminfo("HugePages_Rsvd").value_or(0));
  if (needed > unreserved) {
    throw failure(fmt::format(
        "it takes {} of {} and {} are free; reserve more with `sudo sysctl vm.nr_hugepages={}`",
        needed, format_size(page_bytes), unreserved,
        meminfo("HugePages_Total").value_or(0) + needed - unreserved));
  }
  return page_bytes;
}

}  // namespace

Memory allocate_pages(std::size_t size_bytes, const AllocateOptions& options) {
  Memory memory;
  if (!options.huge_pages && !options.shareable) {
    memory.owner = allocate_host(size_bytes);
    memory.bytes = {memory.owner.get(), size_bytes};
    return memory;
  }
  if (!options.huge_pages) require_free_memory(size_bytes);
  const std::size_t file_bytes =
      round_up(size_bytes, options.huge_pages ? require_huge_pages(size_bytes) : 1);

  Descriptor file{::memfd_create(
      "headrace", MFD_CLOEXEC | MFD_ALLOW_SEALING | (options.huge_pages ? MFD_HUGETLB : 0))};
  // With this mode, whoever is given the file to read cannot open it again to write.
  if (file && ::ftruncate(file.get(), static_cast<off_t>(file_bytes)) == 0 &&
      ::fchmod(file.get(), S_IRUSR) == 0 &&
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
    memory.owner = map_file(file.get(), size_bytes, Access::read_write);
  }
  if (!memory.owner) {
    throw SetupError(fmt::format(
        "cannot allocate {} of {} memory: {}; ask for less, or check the limits in `ulimit -a`",
        format_size(size_bytes), options.huge_pages ? "huge-page" : "shareable", error_text()));
  }
  memory.bytes = {memory.owner.get(), size_bytes};
  fault_in(memory.bytes);
  if (options.shareable) memory.file = std::move(file);
  return memory;
}

std::size_t mappable_bytes(int file) noexcept {
  if (is_dma_buf(file)) return std::max<off_t>(::lseek(file, 0, SEEK_END), 0);
  struct stat status{};
  return ::fstat(file, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

bool cannot_shrink(int file) noexcept {
  const int seals = ::fcntl(file, F_GET_SEALS);
  return seals >= 0 ? (seals & F_SEAL_SHRINK) != 0 : is_dma_buf(file);
}

std::shared_ptr<std::byte> map_file(int file, std::size_t size_bytes, Access access) {
  const std::size_t mapped_bytes = round_up(size_bytes, granule_bytes(file));
  const int protection = PROT_READ | (access == Access::read_write ? PROT_WRITE : 0);
  void* const mapping = ::mmap(nullptr, mapped_bytes, protection, MAP_SHARED, file, 0);
  if (mapping == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(mapping),
          [mapped_bytes](std::byte* begin) { ::munmap(begin, mapped_bytes); }};
}

std::string_view mapping_problem(std::span<const std::byte> memory, Access access) {
  constexpr std::string_view unmapped = "part of it is not mapped";
  auto next = reinterpret_cast<std::uintptr_t>(memory.data());
  const std::uintptr_t end = next + memory.size();
  if (end < next) return unmapped;
  std::ifstream maps{"/proc/self/maps"};
  if (!maps) return {};
  // Each line starts "BEGIN-END rwxp", and they come in the order of their addresses.
  for (std::string line; next < end && std::getline(maps, line);) {
    char* rest = nullptr;
    const std::uintptr_t first = std::strtoull(line.c_str(), &rest, 16);
    const std::uintptr_t last = std::strtoull(rest + 1, &rest, 16);
    if (last <= next) continue;
    if (first > next) break;
    if (rest[1] != 'r') return "the CPU cannot read part of it, which may be a GPU's memory";
    if (access == Access::read_write && rest[2] != 'w') return "part of it is read-only";
    next = last;
  }
  return next < end ? unmapped : std::string_view{};
}

}  // namespace headrace::detail
