#include "support/file_reading.hpp"

#include <array>

#include "support/capture_builder.hpp"

namespace headrace::test {

Reading read_to_end(net::RxQueue& queue) {
  Reading reading;
  std::array<net::Packet, 7> batch;
  const auto deadline = Clock::now() + std::chrono::minutes{1};
  do {
    const net::Received received = queue.receive(batch);
    reading.end = received.status;
    EXPECT_EQ(received.status == Status::ok, received.count != 0);
    for (net::Packet& packet : std::span{batch}.first(received.count)) {
      reading.payloads.emplace_back(packet.head.begin(), packet.head.end());
      queue.release({&packet.token, 1});
      packet.head = {};
      reading.packets.push_back(packet);
    }
    if (received.status == Status::again) queue.engine().wait(deadline);
  } while ((reading.end == Status::ok || reading.end == Status::again) && Clock::now() < deadline);
  reading.report = queue.report();
  return reading;
}

Reading read_path(const std::string& path, const net::RxOptions& options) {
  Engine engine;
  return read_to_end(*net::open_rx_queue(engine, open_device("cpu"), path, options));
}

Reading read_content(const Bytes& content, const net::RxOptions& options) {
  const TemporaryFolder folder;
  return read_path(folder.write("input", content), options);
}

std::vector<Bytes> random_payloads(std::size_t count, std::size_t bytes) {
  std::vector<Bytes> payloads(count);
  for (std::size_t index = 0; index < count; ++index) payloads[index] = random_bytes(bytes, index);
  return payloads;
}

std::vector<Bytes> udp_frames(std::uint16_t port, const std::vector<Bytes>& payloads) {
  std::vector<Bytes> frames;
  frames.reserve(payloads.size());
  for (const Bytes& payload : payloads) frames.push_back(udp_frame(port, payload));
  return frames;
}

}  // namespace headrace::test
