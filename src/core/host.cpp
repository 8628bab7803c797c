#include "core/host.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstring>
#include <fstream>
#include <limits>
#include <string>

#include "core/arithmetic.hpp"
#include "core/module.hpp"
#include "core/system.hpp"
#include "core/text.hpp"

namespace headrace::detail {
namespace {

constexpr std::size_t huge_page_bytes = 2 * mib;

/// The value of the first "key: value" line of a file in /proc, or nothing.
std::string proc_value(const char* path, std::string_view key) {
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const std::size_t value = line.find_first_not_of(": \t", key.size());
    return value == std::string::npos ? std::string{} : line.substr(value);
  }
  return {};
}

std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::size_t available_bytes() {
  const std::string kibibytes = proc_value("/proc/meminfo", "MemAvailable");
  return kibibytes.empty() ? std::numeric_limits<std::size_t>::max() / 2
                           : std::stoull(kibibytes) * kib;
}

class HostDevice final : public DeviceBackend {
 public:
  const DeviceInfo& info() const noexcept override { return info_; }

  bool has(Capability capability) const override {
    const bool needs_math = capability == Capability::fft || capability == Capability::gemm ||
                            capability == Capability::gemm_fp16;
    return !needs_math || module_problem("cpu_math").empty();
  }

  Registration register_memory(std::span<std::byte> /*memory*/, Access /*access*/) override {
    return {};
  }

  std::shared_ptr<std::byte> allocate(std::size_t size_bytes) override {
    return allocate_host(size_bytes);
  }

  void copy(std::byte* to, const std::byte* from, std::size_t size_bytes) override {
    std::memcpy(to, from, size_bytes);
  }

 private:
  DeviceInfo info_{
      .name = "cpu",
      .kind = DeviceKind::cpu,
      .model = proc_value("/proc/cpuinfo", "model name"),
      .memory_bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) * page_bytes(),
  };
};

}  // namespace

const std::shared_ptr<DeviceBackend>& host_device() {
  static const std::shared_ptr<DeviceBackend> device = std::make_shared<HostDevice>();
  return device;
}

std::shared_ptr<std::byte> allocate_host(std::size_t size_bytes) {
  const auto failure = [&](std::string_view cause) {
    return SetupError(fmt::format("cannot allocate {} of host memory: {}; ask for less",
                                  format_size(size_bytes), cause));
  };
  // Linux grants more than it has, and would kill the process while the pages are faulted in.
  if (const std::size_t available = available_bytes(); size_bytes > available) {
    throw failure(fmt::format("only {} is free", format_size(available)));
  }
  const std::size_t alignment = size_bytes >= huge_page_bytes ? huge_page_bytes : page_bytes();
  const std::size_t mapped_bytes = round_up(size_bytes, page_bytes()) + alignment - page_bytes();
  void* const mapping =
      ::mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw failure(error_text());

  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  std::shared_ptr<std::byte> memory{
      static_cast<std::byte*>(mapping) + (round_up(address, alignment) - address),
      [mapping, mapped_bytes](std::byte*) { ::munmap(mapping, mapped_bytes); }};
  ::madvise(memory.get(), size_bytes, MADV_HUGEPAGE);
  // A page fault on the data path costs more than a packet does.
  for (std::size_t offset = 0, step = page_bytes(); offset < size_bytes; offset += step) {
    memory.get()[offset] = std::byte{0};
  }
  return memory;
}

}  // namespace headrace::detail
