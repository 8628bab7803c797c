#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Reads the kernel's description of the machine. What is missing, unreadable or garbage is empty.
namespace headrace::detail::sysfs {

using Path = std::filesystem::path;

/// $HEADRACE_SYSFS, or /sys.
Path root();

/// An attribute: one line of printable ASCII, of at most 255 characters.
std::string text(const Path& file);

/// An attribute that is a decimal number.
std::optional<std::uint32_t> number(const Path& file);

/// Where `link` leads in the end.
Path resolve(const Path& link);

/// What a folder holds, in order of name, with "eth2" before "eth10".
std::vector<Path> entries(const Path& folder);

struct PciAddress {
  std::optional<std::uint32_t> domain;
  std::uint32_t bus = 0;
  std::uint32_t device = 0;
  std::uint32_t function = 0;

  /// Reads "0000:3b:00.1" or "3B:00.1".
  static std::optional<PciAddress> parse(std::string_view text);

  /// An address with no domain stands for that address in any.
  bool stands_for(const PciAddress& other) const noexcept {
    return (!domain || domain == other.domain) && bus == other.bus && device == other.device &&
           function == other.function;
  }
};

/// What `phys_port_name` says of the function that a representor stands for.
struct RepresentedPort {
  enum class Kind : std::uint8_t { physical, virtual_function, scalable };

  Kind kind = Kind::physical;
  bool external = false;  ///< On another controller, and so on another host.
  std::uint32_t pf = 0;
  std::uint32_t number = 0;  ///< Of the virtual or scalable function.

  /// Reads "pf0", "pf0vf1", "pf0sf88" or "c1pf0vf2". Empty for others, such as the uplink "p0".
  static std::optional<RepresentedPort> parse(std::string_view port_name);
};

}  // namespace headrace::detail::sysfs
