#pragma once

#include <memory>

#include "net/transports.hpp"

namespace headrace::xdp {

/// `TransportModule::open_tx()`.
std::unique_ptr<net::TxQueue> open_tx(Engine& engine, net::Uri& uri, const net::TxOptions& options);

}  // namespace headrace::xdp
