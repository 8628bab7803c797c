#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// A transport joins the conformance suite with one file, NAME_bed.cpp: see udp_bed.cpp.
namespace headrace::test {

/// The payload of a large message, and the header before every payload.
inline constexpr std::size_t large_payload_bytes = std::size_t{8} << 20;
inline constexpr std::size_t bed_header_bytes = 64;

/// Where one test's receiver and senders meet. Its constructor sets up what they need, and its
/// destructor takes that away. A stopped and restarted queue gets a new sender.
class Bed {
 public:
  virtual ~Bed() = default;

  virtual std::string source() const = 0;
  /// For the tests that overflow it: with any option that makes it count each drop.
  virtual std::string source_to_overflow() const { return source(); }
  /// `listening` is the receiver's `RxReport::source`.
  virtual std::string destination(const std::string& listening) const { return listening; }
  /// For `RxOptions::port`.
  virtual std::optional<std::uint16_t> port() const { return std::nullopt; }

  /// Run all that one end does, in its network namespace for instance. The two run at once.
  virtual void as_receiver(const std::function<void()>& body) const { body(); }
  virtual void as_sender(const std::function<void()>& body) const { body(); }
};

struct BedTraits {
  /// At least 1088. From `bed_header_bytes + large_payload_bytes`, it gets large messages too.
  std::size_t max_packet_bytes = 1472;
  /// A slow receiver holds the sender back, and nothing is dropped.
  bool sender_waits = false;
  /// The source reaches `end_of_stream` when its sender closes.
  bool ends_with_sender = false;
  /// `Packet::head` is the header alone, and the payload lies in `RxQueue::payload_pool()`.
  bool splits = false;
  /// The sender is `headrace send`. If it does not wait, the source should hold 700 packets.
  bool sender_is_process = false;
  /// On the CPU, a large message becomes a window where it landed.
  bool lends = false;
};

struct BedKind {
  /// Ends the names of its tests. Letters, digits and underscores.
  std::string name;
  BedTraits traits;
  std::function<std::unique_ptr<Bed>()> make;
  /// Why it cannot run here, and the word by which $HEADRACE_REQUIRE makes that a failure.
  std::function<std::optional<std::string>()> why_unavailable = {};
  std::string requirement = {};
};

inline std::vector<BedKind>& bed_kinds() {
  static std::vector<BedKind> kinds;
  return kinds;
}

/// One of these at namespace scope adds a bed to the suite.
struct AddBed {
  explicit AddBed(BedKind kind) { bed_kinds().push_back(std::move(kind)); }
};

/// A bed that needs no set-up, and whose sender goes to where the receiver says that it listens.
class PlainBed : public Bed {
 public:
  explicit PlainBed(std::string source) : source_(std::move(source)) {}
  std::string source() const override { return source_; }

 private:
  std::string source_;
};

}  // namespace headrace::test
