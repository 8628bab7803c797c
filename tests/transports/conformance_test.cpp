#include <complex>
#include <cstdlib>
#include <numbers>

#include "net/fault_plan.hpp"
#include "transports/borrower.hpp"
#include "transports/on_bed.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

template <typename Value>
std::vector<Value> read_all(const Buffer& buffer) {
  std::vector<Value> values(buffer.size_bytes() / sizeof(Value));
  buffer.read(std::as_writable_bytes(std::span{values}));
  return values;
}

/// Each filled slot holds its own payload, and each other is zero. Notes the filled ones.
void check_window(const Window& window, const Material& material, std::vector<bool>& filled) {
  const auto bytes = read_all<std::byte>(window.samples_buffer());
  const auto mask = read_all<std::uint8_t>(window.mask_buffer());
  const Bytes zeros(material.payload_bytes);
  for (std::size_t slot = 0; slot < window.shape().slots; ++slot) {
    const std::uint64_t index = window.first_index() + slot;
    ASSERT_TRUE(same(std::span{bytes}.subspan(slot * zeros.size(), zeros.size()),
                     mask[slot] != 0 ? material.payload(index) : zeros))
        << "at index " << index;
    if (mask[slot] != 0) filled.at(index) = true;
  }
}

// Through a receiver.

class Streams : public OnBed {
 protected:
  void check_every_workload(const Material& material, std::uint64_t packets,
                            ReceiverOptions options) const;
};

TEST_P(Streams, AFaultyStreamGivesTheSameBytesAndLedger) {
  constexpr std::uint64_t count = 600;
  const net::Faults faults{
      .drop = 0.05, .duplicate = 0.05, .reorder = 0.1, .reorder_distance = 20, .seed = 4};
  std::vector<bool> sent(count);
  Ledger expected{.expected = count, .lost = count};
  std::uint64_t highest = 0;
  for (net::FaultPlan plan{faults, count}; !plan.done(); plan.advance()) {
    while (const auto index = plan.next()) {
      ++expected.received;
      ++(sent[*index] ? expected.duplicate : expected.placed);
      expected.reordered += !sent[*index] && *index < highest ? 1 : 0;
      highest = std::max(highest, *index);
      sent[*index] = true;
    }
  }
  expected.lost -= expected.placed;
  ASSERT_GT(std::min({expected.lost, expected.duplicate, expected.reordered}), 10U);

  const Material material{1024, count};
  std::vector<bool> filled(count);
  const StreamStats stats =
      pass_stream(material, {.count = count, .faults = faults}, expected.received,
                  {.window_packets = 50, .reorder_depth = 64},
                  [&](const Window& window) { check_window(window, material, filled); });
  EXPECT_EQ(stats.ledger, expected);
  EXPECT_EQ(stats.source_drops, 0U);
  EXPECT_EQ(filled, sent);
}

TEST_P(Streams, ASlowWorkloadLosesNothingUncounted) {
  constexpr std::uint64_t count = 3000;
  // So many can be suspects after a gap, which the ledger leaves out until the end.
  constexpr std::uint64_t unjudged = 3;
  const Material material{usual_payload_bytes(), 61};
  bed->as_receiver([&] {
    Receiver receiver = open_receiver(bed->source_to_overflow(), material,
                                      {.window_packets = 32, .reorder_depth = 32});
    Feed sender = feed(receiver.report().source, material, {.count = count});
    std::vector<bool> filled(count);
    StreamStats stats;
    for (const auto deadline = Clock::now() + bed_patience; !receiver.finished();) {
      ASSERT_LT(Clock::now(), deadline) << "received " << stats.ledger.received;
      if (const auto window = receiver.next(Clock::now() + tick)) {
        check_window(*window, material, filled);
        std::this_thread::sleep_for(1ms);
      }
      stats = receiver.stats();
      const std::uint64_t seen = stats.ledger.received + stats.source_drops;
      const std::uint64_t due = traits().sender_waits ? count : count - unjudged;
      if (sender.finished() && !traits().ends_with_sender && seen >= due) receiver.stop();
    }
    EXPECT_EQ(stats.ledger.received + stats.source_drops, count);
    EXPECT_EQ(stats.ledger.placed, std::ranges::count(filled, true));
    if (traits().sender_waits) {
      EXPECT_EQ(stats.ledger, (Ledger{.received = count, .placed = count, .expected = count}));
    }
  });
}

constexpr std::size_t row_length = 1024;

std::complex<double> plain_dft(const float* row, bool complex, std::size_t bin) {
  std::complex<double> sum;
  for (std::size_t at = 0; at < row_length; ++at) {
    const auto sample = complex ? std::complex<double>(row[2 * at], row[2 * at + 1])
                                : std::complex<double>(row[at]);
    const auto turns = static_cast<double>(at * bin % row_length) / row_length;
    sum += sample * std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  return sum;
}

double plain_dot(const float* row, const std::vector<float>& weights, std::size_t column) {
  double sum = 0;
  for (std::size_t at = 0; at < row_length; ++at) {
    sum += double{row[at]} * weights[at * row_length + column];
  }
  return sum;
}

/// Checks some columns of the first, a middle and the last row.
void check_result(const Window& window, const Material& material, const ReceiverOptions& options) {
  const compute::ResultShape shape = window.shape().result;
  const auto result = read_all<float>(window.result_buffer());
  const std::size_t window_floats = window.shape().slots * material.payload_bytes / sizeof(float);
  const std::size_t row_floats = window_floats / shape.rows;
  const float* const input =
      &material.floats[window.first_index() / window.shape().slots * window_floats];
  const double tolerance = options.workload == Workload::gemm_fp16 ? 0.05 : 0.002;
  for (const std::size_t row : {std::size_t{0}, shape.rows / 2 + 1, shape.rows - 1}) {
    for (std::size_t column = 0; column < shape.columns; column += 93) {
      const std::size_t at = row * shape.columns + column;
      const float* const samples = input + row * row_floats;
      const double error = options.workload == Workload::fft
                               ? std::abs(std::complex<double>(result[2 * at], result[2 * at + 1]) -
                                          plain_dft(samples, row_floats != row_length, column))
                               : std::abs(result[at] - plain_dot(samples, options.weights, column));
      ASSERT_LT(error, tolerance) << "row " << row << ", column " << column;
    }
  }
}

void Streams::check_every_workload(const Material& material, std::uint64_t packets,
                                   ReceiverOptions options) const {
  for (const Workload workload :
       {Workload::none, Workload::fft, Workload::gemm, Workload::gemm_fp16}) {
    // An emulated processor takes minutes to multiply large messages.
    if (std::getenv("HEADRACE_EMULATED") != nullptr &&
        material.payload_bytes >= large_payload_bytes &&
        (workload == Workload::gemm || workload == Workload::gemm_fp16)) {
      continue;
    }
    SCOPED_TRACE(to_string(workload));
    options.workload = workload;
    if (workload == Workload::gemm) options.weights = random_floats(row_length * row_length, 2);
    std::vector<bool> filled(packets);
    const StreamStats stats =
        pass_stream(material, {.count = packets}, packets, options, [&](const Window& window) {
          check_window(window, material, filled);
          if (workload != Workload::none) check_result(window, material, options);
        });
    EXPECT_EQ(stats.ledger, (Ledger{.received = packets, .placed = packets, .expected = packets}));
    EXPECT_EQ(filled, std::vector<bool>(packets, true));
    const bool large = material.payload_bytes >= large_payload_bytes;
    EXPECT_EQ(
        stats.uncopied_windows,
        large && traits().lends && std::string_view{GetParam().device} == "cpu" ? packets : 0);
  }
}

TEST_P(Streams, EveryWorkloadGivesTheRightResults) {
  check_every_workload({usual_payload_bytes(), 96}, 96, {.window_packets = 32, .reorder_depth = 4});
}

INSTANTIATE_TEST_SUITE_P(Over, Streams, testing::ValuesIn(every_bed_on({"cpu", "cuda:0"})),
                         device_and_bed);

using LargeMessages = Streams;

TEST_P(LargeMessages, EveryWorkloadGivesTheRightResults) {
  check_every_workload({large_payload_bytes, 2, "cf32le", /*counted=*/false}, 2,
                       {.workload_batch_bytes = 1 << 20, .reorder_depth = 4});
}

std::vector<BedAndDevice> beds_for_large_messages() {
  std::vector<BedAndDevice> beds = every_bed_on({"cpu", "cuda:0"});
  std::erase_if(beds, [](const BedAndDevice& each) {
    return bed_kinds()[each.bed].traits.max_packet_bytes < bed_header_bytes + large_payload_bytes;
  });
  return beds;
}

INSTANTIATE_TEST_SUITE_P(Over, LargeMessages, testing::ValuesIn(beds_for_large_messages()),
                         device_and_bed);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(LargeMessages);

// On a bare queue.

class Queues : public OnBed {
 protected:
  Borrower open(const std::string& source) const { return {*bed, traits(), material, source}; }
  Feed feed(const Borrower& borrower, const SenderOptions& options) const {
    return OnBed::feed(borrower.queue->report().source, material, options);
  }

  const Material material{usual_payload_bytes(), 61};
};

TEST_P(Queues, AFullPoolHoldsTheSenderBackOrCountsEachDrop) {
  bed->as_receiver([&] {
    Borrower borrower = open(bed->source_to_overflow());
    const net::RxQueue& queue = *borrower.queue;
    const Region& payloads = traits().splits ? *queue.payload_pool() : queue.pool();
    const std::size_t room_bytes =
        payloads.buffer().size_bytes() + (traits().sender_waits ? 0 : queue.max_backlog_bytes());
    const std::uint64_t count = 3 * room_bytes / material.payload_bytes;
    Feed sender = feed(borrower, {.count = count});
    ASSERT_TRUE(borrower.take_until([&](Status status) {
      return sender.finished() || (traits().sender_waits && status == Status::no_buffers);
    }));
    ASSERT_TRUE(borrower.take_until([&](Status) {
      borrower.release_all();
      return sender.finished() && borrower.indexes.size() + queue.drops() >= count;
    })) << borrower.indexes.size()
        << " received and " << queue.drops() << " dropped of " << count;

    EXPECT_EQ(borrower.indexes.size() + queue.drops(), count);
    EXPECT_EQ(queue.drops() == 0, traits().sender_waits);
    EXPECT_EQ(std::ranges::adjacent_find(borrower.indexes, std::greater_equal{}),
              borrower.indexes.end());
  });
}

TEST_P(Queues, ThePoolIsWholeAfterAStopAfterIdleAndAfterALostSender) {
  bed->as_receiver([&] {
    Borrower borrower = open(bed->source());
    net::RxQueue& queue = *borrower.queue;
    const auto restart = [&] {
      queue.stop();
      EXPECT_EQ(borrower.take(), Status::not_running);
      borrower.engine.run_until([&] { return queue.state() == ContextState::idle; });
      borrower.release_all();
      queue.start();
    };
    const auto drain = [&] {
      return borrower.take_until([&](Status status) {
        borrower.release_all();
        if (status == Status::end_of_stream || status == Status::io_failed) return true;
        return status == Status::again && !traits().ends_with_sender;
      });
    };
    // How many packets the pool holds, from a sender that is then lost.
    const auto fill = [&](const std::function<void()>& while_sending) {
      const Feed sender = feed(borrower, {.count = 10'000'000});
      EXPECT_TRUE(borrower.take_until([](Status status) { return status == Status::no_buffers; }));
      const std::size_t held = borrower.held();
      while_sending();
      return held;
    };

    const std::size_t whole = fill([&] { queue.stop(); });
    // A ring's last read needs room for the largest that one may bring.
    const std::size_t least = whole - (queue.lends() ? 0 : whole / 8);
    ASSERT_GT(least, 0U);
    restart();
    EXPECT_GE(fill([] {}), least) << "after a stop";

    ASSERT_TRUE(drain());
    restart();
    {
      Feed sender = feed(borrower, {.count = 10});
      ASSERT_TRUE(borrower.take_until([&](Status) { return sender.finished(); }));
      ASSERT_TRUE(drain());
    }
    if (traits().ends_with_sender || traits().sender_waits) restart();
    EXPECT_GE(fill([] {}), least) << "after a lost sender, and idle";
    borrower.release_all();
  });
}

TEST_P(Queues, ASleepingEngineWakesForEachPacket) {
  bed->as_receiver([&] {
    Borrower borrower = open(bed->source());
    ASSERT_TRUE(borrower.take_until(
        [&](Status status) { return status == Status::again && borrower.engine.arm(); }));
    const double packet_gigabits = 8e-9 * static_cast<double>(material.payload_bytes);
    const Feed sender = feed(borrower, {.count = 4, .gbps = 30 * packet_gigabits});
    // A sleep that nothing ends uses up all the patience.
    ASSERT_TRUE(borrower.take_until([&](Status) { return borrower.held() == 4; }, bed_patience));
    EXPECT_THAT(borrower.indexes, testing::ElementsAre(0, 1, 2, 3));
    borrower.release_all();
  });
}

TEST_P(Queues, AnUnknownOptionIsRefusedByName) {
  const auto with_option = [](const std::string& uri) {
    return uri + (uri.find('?') == std::string::npos ? "?" : "&") + "colour=blue";
  };
  bed->as_receiver([&] {
    EXPECT_THAT([&] { open(with_option(bed->source())); }, throws_with("unknown option", "colour"));
    const Borrower borrower = open(bed->source());
    const std::string destination = with_option(bed->destination(borrower.queue->report().source));
    bed->as_sender([&] {
      EXPECT_THAT([&] { Sender(destination, load_layout(material.layout_path)); },
                  throws_with("unknown option", "colour"));
    });
  });
}

INSTANTIATE_TEST_SUITE_P(Over, Queues, testing::ValuesIn(every_bed_on({"cpu"})), device_and_bed);

}  // namespace
}  // namespace headrace::test
