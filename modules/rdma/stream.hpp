#pragma once

#include "net/transports.hpp"

// rdma://, whose protocol is in docs/transports/rdma.md.
namespace headrace::rdma {

std::unique_ptr<net::RxQueue> open_stream_rx(Engine& engine, const Device& device, net::Uri& uri,
                                             const net::RxOptions& options);
std::unique_ptr<net::TxQueue> open_stream_tx(Engine& engine, net::Uri& uri,
                                             const net::TxOptions& options);

}  // namespace headrace::rdma
