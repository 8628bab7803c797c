#include "net/split.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace headrace::net {

std::optional<MemoryKind> take_split(Uri& uri) {
  const std::string value = detail::to_lower(uri.take("split").value_or("off"));
  if (value == "off") return std::nullopt;
  if (value == "host") return MemoryKind::host;
  if (value == "device") return MemoryKind::device;
  throw SetupError(fmt::format("in {}, 'split' is {}; write host, device or off",
                               detail::quote(uri.text()), detail::quote(value)));
}

}  // namespace headrace::net
