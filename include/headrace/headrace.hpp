#pragma once

// The whole public API.

#include "headrace/compute/context.hpp"
#include "headrace/core/pool.hpp"
#include "headrace/core/version.hpp"
#include "headrace/net/rx_queue.hpp"
#include "headrace/net/tx_queue.hpp"
#include "headrace/stream/receiver.hpp"
#include "headrace/stream/sender.hpp"
