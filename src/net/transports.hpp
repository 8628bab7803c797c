#pragma once

#include <memory>

#include "headrace/net/rx_queue.hpp"
#include "net/uri.hpp"

// What `open_rx_queue()` chooses from. Each throws SetupError.
namespace headrace::net {

std::unique_ptr<RxQueue> open_file_rx(Engine& engine, const Device& device, Uri& uri,
                                      const RxOptions& options);
std::unique_ptr<RxQueue> open_memory_rx(Engine& engine, const Device& device, Uri& uri,
                                        const RxOptions& options);
std::unique_ptr<RxQueue> open_udp_rx(Engine& engine, const Device& device, Uri& uri,
                                     const RxOptions& options);

}  // namespace headrace::net
