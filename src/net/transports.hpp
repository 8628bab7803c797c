#pragma once

#include <memory>

#include "headrace/net/rx_queue.hpp"
#include "headrace/net/tx_queue.hpp"
#include "net/uri.hpp"

// What `open_rx_queue()` and `open_tx_queue()` choose from. Each throws SetupError.
namespace headrace::net {

std::unique_ptr<RxQueue> open_file_rx(Engine& engine, const Device& device, Uri& uri,
                                      const RxOptions& options);
std::unique_ptr<RxQueue> open_memory_rx(Engine& engine, const Device& device, Uri& uri,
                                        const RxOptions& options);
std::unique_ptr<RxQueue> open_udp_rx(Engine& engine, const Device& device, Uri& uri,
                                     const RxOptions& options);

std::unique_ptr<TxQueue> open_file_tx(Engine& engine, Uri& uri, const TxOptions& options);
std::unique_ptr<TxQueue> open_udp_tx(Engine& engine, Uri& uri, const TxOptions& options);

}  // namespace headrace::net
