#pragma once

#include <array>

#include "transports/on_bed.hpp"

namespace headrace::test {

/// A queue, with the packets that it has lent. Each is checked when it comes and when it goes back.
class Borrower {
 public:
  Borrower(const Bed& bed, const BedTraits& traits, const Material& material,
           std::string_view source)
      : queue(net::open_rx_queue(engine, open_device("cpu"), source,
                                 {.pool_bytes = 2 << 20,
                                  .packet_bytes = bed_header_bytes + material.payload_bytes,
                                  .header_bytes = bed_header_bytes,
                                  .port = bed.port()})),
        traits_(traits),
        material_(material) {}

  /// Receives one batch, and keeps it.
  Status take() {
    std::array<net::Packet, 64> batch;
    const auto [status, count] = queue->receive(batch);
    EXPECT_EQ(status == Status::ok, count != 0);
    for (const net::Packet& packet : std::span{batch}.first(count)) {
      Loan& loan = loans_.emplace_back(Loan{.token = packet.token, .segments = {packet.head}});
      loan.segments.insert(loan.segments.end(), packet.rest.begin(), packet.rest.end());
      indexes.push_back(check(loan));
    }
    return status;
  }

  /// Takes packets until `done` holds for a status. Returns false if that took too long.
  bool take_until(const std::function<bool(Status)>& done,
                  Clock::duration nap = std::chrono::milliseconds{2}) {
    for (const auto deadline = Clock::now() + bed_patience; Clock::now() < deadline;) {
      const bool busy = engine.poll() != 0;
      const Status status = take();
      if (done(status)) return true;
      if (!busy && status != Status::ok) engine.wait(Clock::now() + nap);
    }
    return false;
  }

  std::size_t held() const noexcept { return loans_.size(); }

  /// In no order.
  void release_all() {
    std::shuffle(loans_.begin(), loans_.end(), random_);
    for (const Loan& loan : loans_) {
      check(loan);
      queue->release({&loan.token, 1});
    }
    loans_.clear();
  }

  Engine engine;
  std::unique_ptr<net::RxQueue> queue;
  std::vector<std::uint64_t> indexes;  ///< Of every packet taken.

 private:
  struct Loan {
    net::PacketToken token;
    std::vector<net::Segment> segments;
  };

  static bool lies_in(net::Segment segment, const Region* pool) {
    return pool != nullptr && segment.data() >= pool->buffer().data() &&
           segment.data() + segment.size() <= pool->buffer().data() + pool->buffer().size_bytes();
  }

  /// Returns the packet's index.
  std::uint64_t check(const Loan& loan) const {
    Bytes bytes;
    for (const net::Segment segment : loan.segments) {
      const bool apart = traits_.splits && !bytes.empty();
      EXPECT_TRUE(lies_in(segment, apart ? queue->payload_pool() : &queue->pool()));
      bytes.insert(bytes.end(), segment.begin(), segment.end());
    }
    EXPECT_TRUE(!traits_.splits || loan.segments[0].size() == bed_header_bytes);
    if (bytes.size() != bed_header_bytes + material_.payload_bytes) {
      throw std::runtime_error(fmt::format("a packet has {} bytes", bytes.size()));
    }
    std::uint64_t index = 0;
    for (const std::byte byte : std::span{bytes}.first(8))
      index = index << 8 | std::to_integer<unsigned>(byte);
    if (!same(std::span{bytes}.subspan(bed_header_bytes), material_.payload(index))) {
      throw std::runtime_error(fmt::format("packet {} has another's payload", index));
    }
    return index;
  }

  const BedTraits& traits_;
  const Material& material_;
  std::vector<Loan> loans_;
  std::minstd_rand random_{3};
};

}  // namespace headrace::test
