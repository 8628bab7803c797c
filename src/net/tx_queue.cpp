#include "headrace/net/tx_queue.hpp"

#include <fmt/format.h>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "net/transports.hpp"

namespace headrace::net {

std::unique_ptr<TxQueue> open_tx_queue(Engine& engine, std::string_view destination,
                                       const TxOptions& options) {
  if (options.packet_bytes == 0 || options.packet_bytes > detail::gib) {
    throw SetupError(
        fmt::format("cannot send packets of {} bytes; give 1 B to 1 GiB", options.packet_bytes));
  }
  Uri uri{destination};
  if (uri.scheme().empty()) return open_file_tx(engine, uri, options);
  if (uri.scheme() == "udp") return open_udp_tx(engine, uri, options);
  throw SetupError(fmt::format(
      "cannot send to {}: no such transport sends; write udp://HOST:PORT or a file's path",
      detail::quote(destination)));
}

}  // namespace headrace::net
