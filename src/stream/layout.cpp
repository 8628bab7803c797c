#include "headrace/stream/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.hpp"
#include "headrace/compute/context.hpp"
#include "headrace/core/error.hpp"
#include "stream/layout_fault.hpp"

namespace headrace {
namespace {

using detail::LayoutFault;
using Finding = std::optional<LayoutFault>;

constexpr std::size_t max_offset = detail::mib;
constexpr std::size_t max_matches = 64;
constexpr std::size_t max_frame_bytes = 32 * detail::mib;
// With fewer, a step forward cannot be told from a step back.
constexpr unsigned least_counter_steps = 4;

/// A table of the layout, by its TOML path and by the name that messages give it.
struct Part {
  std::string path;
  std::string name = "[" + path + "]";

  LayoutFault fault(std::string_view key, std::uint64_t value, std::string_view advice) const {
    return {fmt::format("{}.{}", path, key),
            fmt::format("{} has {} = {}{}", name, key, value, advice)};
  }

  Finding check_range(std::string_view key, std::uint64_t value, std::uint64_t least,
                      std::uint64_t most, std::string_view because = "") const {
    if (value >= least && value <= most) return std::nullopt;
    return fault(key, value, fmt::format("{}; write a value from {} to {}", because, least, most));
  }
};

Finding check_field(const Part& part, const Field& field) {
  if (auto fault = part.check_range("offset", field.offset, 0, max_offset)) return fault;
  if (auto fault = part.check_range("bytes", field.bytes, 1, 8)) return fault;
  const unsigned bits = 8 * field.bytes;
  if (auto fault = part.check_range("shift", field.shift, 0, bits - 1,
                                    fmt::format(", and the field has {} bits", bits))) {
    return fault;
  }
  const unsigned left = bits - field.shift;
  return part.check_range("bits", field.width(), 1, left,
                          fmt::format(", and its bytes and shift leave {}", left));
}

/// How many values the counter takes before it wraps. A long double holds 2^64 and all below it.
long double counter_range(const Layout::Counter& counter) {
  long double range = std::ldexp(1.0L, static_cast<int>(counter.field.width()));
  if (counter.modulus) range = static_cast<long double>(*counter.modulus);
  if (counter.outer) {
    const std::uint64_t last = counter.outer->field.max_value() / counter.outer->step;
    range *= static_cast<long double>(last) + 1;
  }
  return std::min(range, std::ldexp(1.0L, 64));
}

Finding check_counter(const Layout::Counter& counter) {
  const Part part{"counter"};
  if (auto fault = check_field(part, counter.field)) return fault;
  if (counter.step == 0) return part.fault("step", 0, "; write 1 or more");
  if (counter.modulus) {
    const unsigned bits = counter.field.width();
    const std::uint64_t most = counter.field.max_value() + (bits < 64 ? 1 : 0);
    if (auto fault = part.check_range("modulus", *counter.modulus, 2, most,
                                      fmt::format(", and the field has {} bits", bits))) {
      return fault;
    }
  }
  if (counter.outer) {
    const Part outer{"counter.outer"};
    const Field& field = counter.outer->field;
    if (auto fault = check_field(outer, field)) return fault;
    if (auto fault = outer.check_range("step", counter.outer->step, 1, field.max_value())) {
      return fault;
    }
  }
  const long double range = counter_range(counter);
  if (range >= least_counter_steps * static_cast<long double>(counter.step)) return std::nullopt;
  return part.fault("step", counter.step,
                    fmt::format(" and wraps at {:.0f}, too soon to tell the order of packets; its "
                                "range must span at least {} steps, so widen it or add "
                                "[counter.outer]",
                                range, least_counter_steps));
}

Finding check_payload(const Layout::Payload& payload) {
  const Part part{"payload"};
  if (auto fault = part.check_range("offset", payload.offset, 0, max_offset)) return fault;
  if (auto fault = part.check_range("bytes", payload.bytes, 1, compute::Place::max_payload_bytes)) {
    return fault;
  }
  if (auto fault = part.check_range("samples", static_cast<std::uint64_t>(payload.samples), 0,
                                    sample_types().size() - 1)) {
    return fault;
  }
  const SampleInfo samples = describe(payload.samples);
  if (payload.bytes % samples.wire_bytes() != 0) {
    return part.fault(
        "bytes", payload.bytes,
        fmt::format(", which is no whole number of {} samples; write a multiple of {}",
                    samples.name, samples.wire_bytes()));
  }
  if (payload.channels == 0) return part.fault("channels", 0, "; write 1, or leave it out");
  if (payload.channels > 1) {
    return part.fault("channels", payload.channels,
                      ", and separating channels is not supported yet; write channels = 1, which "
                      "keeps them interleaved");
  }
  return std::nullopt;
}

Finding check_matches(const std::vector<Layout::Match>& matches) {
  if (matches.size() > max_matches) {
    return LayoutFault{
        fmt::format("match[{}]", max_matches),
        fmt::format("there are {} [[match]] tables; keep at most {}", matches.size(), max_matches)};
  }
  for (std::size_t index = 0; index < matches.size(); ++index) {
    const Part part{fmt::format("match[{}]", index), fmt::format("[[match]] {}", index + 1)};
    const auto& [field, equals] = matches[index];
    if (auto fault = check_field(part, field)) return fault;
    if (auto fault = part.check_range("equals", equals, 0, field.max_value(),
                                      fmt::format(", and the field has {} bits", field.width()))) {
      return fault;
    }
  }
  return std::nullopt;
}

Finding check_signal(const Layout::Signal& signal) {
  if (const auto rate = signal.sample_rate_hz; rate && (!std::isfinite(*rate) || *rate <= 0)) {
    return LayoutFault{
        "signal.sample_rate_hz",
        fmt::format("[signal] has sample_rate_hz = {}; write a rate above 0", *rate)};
  }
  if (const auto center = signal.center_hz; center && !std::isfinite(*center)) {
    return LayoutFault{"signal.center_hz",
                       fmt::format("[signal] has center_hz = {}; write a finite number", *center)};
  }
  return std::nullopt;
}

}  // namespace

Finding detail::find_fault(const Layout& layout) {
  if (layout.counter) {
    if (auto fault = check_counter(*layout.counter)) return fault;
  }
  if (auto fault = check_payload(layout.payload)) return fault;
  if (auto fault = check_matches(layout.matches)) return fault;
  if (auto fault = check_signal(layout.signal)) return fault;
  if (const Field* field = layout.source ? std::get_if<Field>(&*layout.source) : nullptr) {
    if (auto fault = check_field(Part{"source"}, *field)) return fault;
  }
  if (!layout.frame_bytes) return std::nullopt;
  const std::size_t least = layout.packet_bytes();
  return Part{"frame"}.check_range("bytes", *layout.frame_bytes, least, max_frame_bytes,
                                   fmt::format(", and the fields and payload end at {}", least));
}

std::size_t Layout::packet_bytes() const noexcept {
  std::size_t end = payload.offset + payload.bytes;
  if (counter) end = std::max(end, counter->field.end());
  if (counter && counter->outer) end = std::max(end, counter->outer->field.end());
  for (const Match& match : matches) end = std::max(end, match.field.end());
  if (const Field* field = source ? std::get_if<Field>(&*source) : nullptr) {
    end = std::max(end, field->end());
  }
  return end;
}

void Layout::validate() const {
  if (const auto fault = detail::find_fault(*this)) {
    throw SetupError(fmt::format("cannot use the layout: {}", fault->message));
  }
}

}  // namespace headrace
