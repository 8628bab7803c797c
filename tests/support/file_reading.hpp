#pragma once

#include <string>
#include <vector>

#include "headrace/net/rx_queue.hpp"
#include "support/support.hpp"

namespace headrace::test {

/// All that a queue gave, up to its end.
struct Reading {
  std::vector<Bytes> payloads;
  std::vector<net::Packet> packets;  ///< Released, so their segments are empty.
  Status end = Status::ok;
  net::RxReport report;
};

/// Sleeps on the queue's engine whenever it has nothing.
Reading read_to_end(net::RxQueue& queue);

Reading read_path(const std::string& path, const net::RxOptions& options = {});

/// Reads a file with this content.
Reading read_content(const Bytes& content, const net::RxOptions& options = {});

/// `count` distinct payloads of `bytes` each.
std::vector<Bytes> random_payloads(std::size_t count, std::size_t bytes);

/// Each payload in a frame to `port`.
std::vector<Bytes> udp_frames(std::uint16_t port, const std::vector<Bytes>& payloads);

}  // namespace headrace::test
