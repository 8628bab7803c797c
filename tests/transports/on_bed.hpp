#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "headrace/stream/receiver.hpp"
#include "support/support.hpp"
#include "transports/feed.hpp"

namespace headrace::test {

/// Long enough for an emulated machine under load.
inline constexpr std::chrono::seconds bed_patience{300};

inline std::vector<float> random_floats(std::size_t count, unsigned seed) {
  std::minstd_rand random{seed};
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() >> 7) * 0x1p-23F - 1;
  return values;
}

inline bool same(std::span<const std::byte> left, std::span<const std::byte> right) {
  return left.size() == right.size() && std::memcmp(left.data(), right.data(), left.size()) == 0;
}

/// A layout, and payloads for a sender to repeat, in files that another process can read.
class Material {
 public:
  Material(std::size_t bytes, std::size_t payloads, std::string_view samples = "f32le",
           bool counted = true)
      : payload_bytes(bytes),
        floats(random_floats(payloads * bytes / sizeof(float), 1)),
        input_path(folder_.write("input", std::as_bytes(std::span{floats}))),
        layout_path(folder_.write(
            "layout.toml", fmt::format("{}[payload]\noffset = {}\nbytes = {}\nsamples = \"{}\"\n",
                                       counted ? "[counter]\noffset = 0\nbytes = 8\n" : "",
                                       bed_header_bytes, bytes, samples))) {}

  std::span<const std::byte> payload(std::uint64_t index) const {
    const auto all = std::as_bytes(std::span{floats});
    return all.subspan(index * payload_bytes % all.size(), payload_bytes);
  }

 private:
  TemporaryFolder folder_;

 public:
  const std::size_t payload_bytes;
  const std::vector<float> floats;
  const std::string input_path;
  const std::string layout_path;
};

struct BedAndDevice {
  std::size_t bed;
  const char* device;
};

/// A fixture that has set up its parameter's bed, or has skipped.
class OnBed : public testing::TestWithParam<BedAndDevice> {
 protected:
  static const BedKind& kind() { return bed_kinds()[GetParam().bed]; }
  static const BedTraits& traits() { return kind().traits; }

  void SetUp() override {
    if (const auto reason = why_no_device(GetParam().device)) HEADRACE_SKIP("cuda", *reason);
    if (const auto reason = kind().why_unavailable ? kind().why_unavailable() : std::nullopt) {
      HEADRACE_SKIP(kind().requirement, *reason);
    }
    bed = kind().make();
  }

  /// Whole kibibytes, as in a jumbo frame if the bed takes one.
  static std::size_t usual_payload_bytes() {
    return std::min<std::size_t>((traits().max_packet_bytes - bed_header_bytes) / 1024, 8) * 1024;
  }

  Feed feed(const std::string& listening, const Material& material, SenderOptions options,
            bool follows_receiver = false) const {
    options.input = material.input_path;
    return {*bed,
            traits(),
            {bed->destination(listening), material.layout_path, options, follows_receiver}};
  }

  Receiver open_receiver(const std::string& source, const Material& material,
                         ReceiverOptions options) const {
    options.device = GetParam().device;
    options.port = bed->port();
    // A flush on a loaded machine would make packets late.
    options.idle_timeout = bed_patience;
    return {source, load_layout(material.layout_path), options};
  }

  /// Sends a stream of which `packets` leave the sender, so that none is dropped on the way, and
  /// shows each window to `inspect`.
  StreamStats pass_stream(const Material& material, SenderOptions sending, std::uint64_t packets,
                          ReceiverOptions receiving,
                          const std::function<void(const Window&)>& inspect) const {
    if (!traits().ends_with_sender) receiving.count = packets;
    if (!traits().sender_waits)
      sending.gbps = 8e-9 * static_cast<double>(material.payload_bytes) * 1e4;
    StreamStats stats;
    bed->as_receiver([&] {
      Receiver receiver = open_receiver(bed->source(), material, receiving);
      Feed sender = feed(receiver.report().source, material, sending, !traits().sender_waits);
      const Clock::time_point deadline = Clock::now() + bed_patience;
      for (bool sent = false; !(sent && receiver.finished()); sent = sender.finished()) {
        ASSERT_LT(Clock::now(), deadline) << "received " << stats.ledger.received;
        if (receiver.finished()) std::this_thread::sleep_for(tick);
        if (const auto window = receiver.next(Clock::now() + tick)) inspect(*window);
        stats = receiver.stats();
        sender.acknowledge(stats.ledger.received);
      }
    });
    return stats;
  }

  /// How often a test that waits on its engine looks at its sender.
  static constexpr std::chrono::milliseconds tick{2};

  std::unique_ptr<Bed> bed;
};

inline std::vector<BedAndDevice> every_bed_on(std::initializer_list<const char*> devices) {
  std::vector<BedAndDevice> all;
  for (std::size_t bed = 0; bed < bed_kinds().size(); ++bed) {
    for (const char* const device : devices) all.push_back({bed, device});
  }
  return all;
}

/// "cpu_udp", "cuda_tcp".
inline std::string device_and_bed(const testing::TestParamInfo<BedAndDevice>& test) {
  const std::string device = test.param.device;
  return device.substr(0, device.find(':')) + "_" + bed_kinds()[test.param.bed].name;
}

}  // namespace headrace::test
