#include "headrace/net/rx_queue.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "net/transports.hpp"

namespace headrace::net {

std::unique_ptr<RxQueue> open_rx_queue(Engine& engine, const Device& device,
                                       std::string_view source, const RxOptions& options) {
  Uri uri{source};
  if (uri.scheme().empty()) return open_file_rx(engine, device, uri, options);
  if (options.port) {
    throw SetupError(fmt::format("--port chooses a port in a capture, and {} is none; leave it out",
                                 detail::quote(source)));
  }
  if (uri.scheme() == "udp") return open_udp_rx(engine, device, uri, options);
  if (uri.scheme() == "mem") return open_memory_rx(engine, device, uri, options);
  throw SetupError(
      fmt::format("cannot receive from {}: there is no such transport; write "
                  "udp://HOST:PORT, mem:// or a file's path",
                  detail::quote(source)));
}

}  // namespace headrace::net
