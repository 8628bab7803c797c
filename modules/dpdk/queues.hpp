#pragma once

#include "net/transports.hpp"
#include "settings.hpp"

// Both throw SetupError.
namespace headrace::dpdk {

net::RxQueues open_receiver(std::span<Engine* const> engines, const Device& device,
                            const PortName& name, const RxSettings& settings);

std::unique_ptr<net::TxQueue> open_sender(Engine& engine, const PortName& name,
                                          const TxSettings& settings);

}  // namespace headrace::dpdk
