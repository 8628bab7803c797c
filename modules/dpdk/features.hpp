#pragma once

#include <memory>

#include "nic.hpp"

// What only some ports can do. Each takes a started port, lasts until its result is dropped, and
// throws SetupError on a port that refuses.
namespace headrace::dpdk {

using Feature = std::shared_ptr<void>;

/// Sends the flow to the port's queues by `rte_flow`, and drops other UDP if the port can.
Feature steer(const Nic& nic, const net::raw::Flow& flow);

/// Turns link flow control (IEEE 802.3x) on or off, both ways.
Feature set_pause(const Nic& nic, bool on);

/// Lets in the group's frames, and IGMP's queries. A port with no filter needs nothing.
Feature admit_group(const Nic& nic, const net::raw::IpAddress& group);

}  // namespace headrace::dpdk
