#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "headrace/net/packet.hpp"
#include "headrace/stream/layout.hpp"

namespace headrace::detail {

/// A value of a layout's `[source]`: a field's in the first word, or an address.
using SourceKey = std::array<std::uint64_t, 2>;

/// Reads packets' counters, and keeps account of the packets that do not fit the layout. A packet
/// comes as `header`, which holds every field that the packet has, and the size of the whole.
class HeaderReader {
 public:
  explicit HeaderReader(const Layout& layout);

  /// The packet's counter, both levels in one, or nothing if it is filtered or malformed.
  std::optional<std::uint64_t> peek(net::Segment header, std::size_t size_bytes) const noexcept {
    const Finding finding = inspect(header, size_bytes);
    return finding.fault == Fault::none ? std::optional{finding.value} : std::nullopt;
  }

  /// The same, and counts it if it is.
  std::optional<std::uint64_t> read(net::Segment header, std::size_t size_bytes,
                                    std::size_t wire_bytes) noexcept {
    const Finding finding = inspect(header, size_bytes);
    if (finding.fault != Fault::none) [[unlikely]] {
      reject(finding, size_bytes, wire_bytes);
      return std::nullopt;
    }
    return finding.value;
  }

  /// Of a packet that fits. Zero for a layout with no `[source]`.
  SourceKey source_of(net::Segment header, const net::Packet& packet) const noexcept {
    if (source_field_) return {(*source_field_)(header)};
    if (source_address_ == nullptr) return {};
    return std::bit_cast<SourceKey>((packet.*source_address_).address);
  }
  std::string name_of(const SourceKey& source) const;

  /// Where the last field ends.
  std::size_t header_bytes() const noexcept { return header_bytes_; }
  bool has_sources() const noexcept { return source_field_ || source_address_ != nullptr; }
  bool has_counter() const noexcept { return counter_.has_value(); }

  /// Where to prefetch.
  std::size_t first_offset() const noexcept { return counter_ ? counter_->offset : 0; }

  std::uint64_t filtered() const noexcept;
  std::uint64_t malformed() const noexcept { return too_short_.count + past_modulus_.count; }

  /// One clause for each way in which packets did not fit, with the way out.
  std::vector<std::string> explain() const;

 private:
  static_assert(std::endian::native == std::endian::little);

  /// A field, ready to be read with one load.
  struct Loader {
    explicit Loader(const Field& field) noexcept;

    std::uint64_t operator()(net::Segment packet) const noexcept {
      std::uint64_t word = 0;
      if (packet.size() >= offset + sizeof word) [[likely]] {
        std::memcpy(&word, packet.data() + offset, sizeof word);
      } else {
        std::memcpy(&word, packet.data() + offset, end - offset);
      }
      return ((big_endian ? __builtin_bswap64(word) : word) >> shift) & mask;
    }

    std::size_t offset;
    std::size_t end;
    bool big_endian;
    unsigned shift;
    std::uint64_t mask;
  };

  enum class Fault : std::uint8_t { none, ends_before_match, differs, too_short, past_modulus };

  struct Finding {
    Fault fault = Fault::none;
    std::uint32_t match = 0;
    std::uint64_t value = 0;  // The counter, or the field at fault.
  };

  /// How many packets had one fault, and the range of the values that they had.
  struct Tally {
    std::uint64_t count = 0;
    std::uint64_t lowest = std::numeric_limits<std::uint64_t>::max();
    std::uint64_t highest = 0;

    void add(std::uint64_t value) noexcept;
    std::string values() const;
  };

  struct Match {
    Loader field;
    std::uint64_t equals;
    Tally differing = {};
    Tally too_short = {};
  };

  Finding inspect(net::Segment header, std::size_t size_bytes) const noexcept {
    for (std::uint32_t number = 0; number < matches_.size(); ++number) {
      const Match& match = matches_[number];
      if (size_bytes < match.field.end) return {Fault::ends_before_match, number};
      const std::uint64_t value = match.field(header);
      if (value != match.equals) return {Fault::differs, number, value};
    }
    if (size_bytes < packet_bytes_) return {Fault::too_short};
    if (!counter_) return {};
    const std::uint64_t inner = (*counter_)(header);
    if (inner > max_inner_) return {Fault::past_modulus, 0, inner};
    if (!outer_) return {Fault::none, 0, inner};
    const std::uint64_t outer = (*outer_)(header);
    return {Fault::none, 0,
            (outer_step_ == 1 ? outer : outer / outer_step_) * (max_inner_ + 1) + inner};
  }

  void reject(const Finding& finding, std::size_t size_bytes, std::size_t wire_bytes) noexcept;

  std::vector<Match> matches_;
  std::size_t packet_bytes_;
  std::size_t header_bytes_ = 0;
  std::optional<Loader> source_field_;
  net::Endpoint net::Packet::* source_address_ = nullptr;
  std::optional<Loader> counter_;
  std::optional<Loader> outer_;
  std::uint64_t max_inner_ = 0;
  std::uint64_t outer_step_ = 1;
  Tally too_short_;
  Tally snapped_;  // Those of `too_short_` that were long enough on the wire.
  Tally past_modulus_;
};

}  // namespace headrace::detail
