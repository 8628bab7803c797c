#include "stream/header_reader.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

namespace headrace::detail {

HeaderReader::Loader::Loader(const Field& field) noexcept
    : offset(field.offset),
      end(field.end()),
      big_endian(field.order == ByteOrder::big),
      shift(field.shift + (big_endian ? 64 - 8 * field.bytes : 0)),
      mask(field.max_value()) {}

void HeaderReader::Tally::add(std::uint64_t value) noexcept {
  ++count;
  lowest = std::min(lowest, value);
  highest = std::max(highest, value);
}

std::string HeaderReader::Tally::values() const {
  return lowest == highest ? fmt::to_string(lowest) : fmt::format("{} to {}", lowest, highest);
}

HeaderReader::HeaderReader(const Layout& layout) : packet_bytes_(layout.packet_bytes()) {
  const auto load = [&](const Field& field) {
    header_bytes_ = std::max(header_bytes_, field.end());
    return Loader{field};
  };
  for (const Layout::Match& match : layout.matches) {
    matches_.push_back({load(match.field), match.equals});
  }
  if (layout.source) {
    if (const Field* const field = std::get_if<Field>(&*layout.source)) {
      source_field_ = load(*field);
    } else {
      const bool by_sender = std::get<Layout::Address>(*layout.source) == Layout::Address::sender;
      source_address_ = by_sender ? &net::Packet::sender : &net::Packet::destination;
    }
  }
  if (!layout.counter) return;
  const Layout::Counter& counter = *layout.counter;
  counter_ = load(counter.field);
  max_inner_ = counter.modulus ? *counter.modulus - 1 : counter.field.max_value();
  if (counter.outer) {
    outer_ = load(counter.outer->field);
    outer_step_ = counter.outer->step;
  }
}

std::string HeaderReader::name_of(const SourceKey& source) const {
  if (source_address_ == nullptr) return source_field_ ? fmt::to_string(source[0]) : "";
  const auto address = std::bit_cast<in6_addr>(source);
  const bool v4 = IN6_IS_ADDR_V4MAPPED(&address);
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(v4 ? AF_INET : AF_INET6, &address.s6_addr[v4 ? 12 : 0], text.data(),
                     text.size());
}

void HeaderReader::reject(const Finding& finding, std::size_t size_bytes,
                          std::size_t wire_bytes) noexcept {
  switch (finding.fault) {
    case Fault::ends_before_match:
      matches_[finding.match].too_short.add(size_bytes);
      break;
    case Fault::differs:
      matches_[finding.match].differing.add(finding.value);
      break;
    case Fault::too_short:
      too_short_.add(size_bytes);
      if (wire_bytes >= packet_bytes_) snapped_.add(wire_bytes);
      break;
    case Fault::past_modulus:
      past_modulus_.add(finding.value);
      break;
    case Fault::none:
      break;
  }
}

std::uint64_t HeaderReader::filtered() const noexcept {
  std::uint64_t count = 0;
  for (const Match& match : matches_) count += match.differing.count + match.too_short.count;
  return count;
}

std::vector<std::string> HeaderReader::explain() const {
  std::vector<std::string> clauses;
  std::size_t number = 0;
  for (const Match& match : matches_) {
    const std::string name = fmt::format("[[match]] {} (offset {})", ++number, match.field.offset);
    if (match.differing.count != 0) {
      clauses.push_back(fmt::format("{} failed {}, which has equals = {} where they have {}",
                                    match.differing.count, name, match.equals,
                                    match.differing.values()));
    }
    if (match.too_short.count != 0) {
      clauses.push_back(fmt::format("{} were {} bytes long, and ended before {}",
                                    match.too_short.count, match.too_short.values(), name));
    }
  }
  if (too_short_.count != 0) {
    clauses.push_back(fmt::format("{} were {} bytes long where the layout needs {}",
                                  too_short_.count, too_short_.values(), packet_bytes_));
  }
  if (snapped_.count != 0) {
    clauses.push_back(
        fmt::format("{} of those had {} bytes until the capture's snap length cut "
                    "them, so capture again with `tcpdump -s 0` or lower [payload] "
                    "bytes",
                    snapped_.count, snapped_.values()));
  }
  if (past_modulus_.count != 0) {
    clauses.push_back(fmt::format("{} had a counter of {}, which is past the modulus {}",
                                  past_modulus_.count, past_modulus_.values(), max_inner_ + 1));
  }
  return clauses;
}

}  // namespace headrace::detail
