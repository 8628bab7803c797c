#include "support/capture_builder.hpp"

#include <algorithm>

namespace headrace::test {
namespace {

Bytes addresses(unsigned version) {
  if (version == 4) return integer(0x0A0000010A000002, 8);
  const Bytes prefix = integer(0xFD00000000000000, 8);
  return join({prefix, integer(1, 8), prefix, integer(2, 8)});
}

std::uint16_t internet_checksum(const Bytes& bytes) {
  std::uint32_t sum = 0;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    sum += std::to_integer<std::uint32_t>(bytes[index]) << (index % 2 == 0 ? 8 : 0);
    sum = (sum & 0xFFFF) + (sum >> 16);
  }
  return static_cast<std::uint16_t>(sum == 0xFFFF ? sum : ~sum);
}

Bytes ipv4(const Ip& ip, std::size_t flags_and_offset, const Bytes& payload) {
  const Bytes front = join({integer(0x4500, 2), integer(20 + payload.size(), 2), integer(ip.id, 2),
                            integer(flags_and_offset, 2), integer(64, 1), integer(ip.protocol, 1)});
  const Bytes checksum = integer(internet_checksum(join({front, addresses(4)})), 2);
  return join({front, checksum, addresses(4), payload});
}

Bytes padded(Bytes bytes) {
  bytes.resize((bytes.size() + 3) / 4 * 4);
  return bytes;
}

void append(Bytes& to, const Bytes& bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

}  // namespace

Bytes join(std::initializer_list<Bytes> parts) {
  Bytes all;
  for (const Bytes& part : parts) append(all, part);
  return all;
}

Bytes integer(std::uint64_t value, std::size_t bytes, std::endian order) {
  Bytes result(bytes);
  for (std::size_t index = 0; index < bytes; ++index, value >>= 8) {
    result[order == std::endian::big ? bytes - 1 - index : index] = static_cast<std::byte>(value);
  }
  return result;
}

Bytes slice(const Bytes& bytes, std::size_t offset, std::size_t count) {
  const auto part = std::span{bytes}.subspan(offset, std::min(count, bytes.size() - offset));
  return {part.begin(), part.end()};
}

Bytes Ip::udp(std::uint16_t port, const Bytes& payload, bool checksum) const {
  const Bytes length = integer(8 + payload.size(), 2);
  const Bytes front = join({integer(1234, 2), integer(port, 2), length});
  const auto sum =
      internet_checksum(join({addresses(version), integer(17, 2), length, front, payload}));
  return join({front, integer(checksum ? sum : 0, 2), payload});
}

Bytes Ip::packet(const Bytes& payload) const {
  if (version == 4) return ipv4(*this, 0x4000, payload);
  return join({integer(0x60000000, 4), integer(payload.size(), 2), integer(protocol, 1),
               integer(64, 1), addresses(6), payload});
}

Bytes Ip::fragment(const Bytes& payload, std::size_t offset, std::size_t count) const {
  const Bytes part = slice(payload, offset, count);
  const bool more = offset + part.size() < payload.size();
  if (version == 4) return ipv4(*this, (more ? 0x2000 : 0) | offset / 8, part);
  return Ip{6, 44}.packet(join({integer(protocol, 1), integer(0, 1),
                                integer(offset | (more ? 1 : 0), 2), integer(id, 4), part}));
}

Bytes ethernet(const Bytes& ip_packet) {
  const bool version_6 = (ip_packet.at(0) >> 4) == std::byte{6};
  Bytes frame = join({Bytes(12, std::byte{2}), integer(version_6 ? 0x86DD : 0x0800, 2), ip_packet});
  frame.resize(std::max<std::size_t>(frame.size(), 60), std::byte{0xEE});
  return frame;
}

Bytes udp_frame(std::uint16_t port, const Bytes& payload) {
  return ethernet(Ip{}.packet(Ip{}.udp(port, payload)));
}

Bytes Pcap::header() const {
  return join({integer(nanoseconds ? 0xA1B23C4D : 0xA1B2C3D4, 4, order), integer(2, 2, order),
               integer(4, 2, order), Bytes(8), integer(snap_bytes, 4, order),
               integer(link_type, 4, order)});
}

Bytes Pcap::record(const Bytes& frame, std::uint64_t time_ns) const {
  const Bytes kept = slice(frame, 0, snap_bytes);
  return join({integer(time_ns / 1'000'000'000, 4, order),
               integer(time_ns % 1'000'000'000 / (nanoseconds ? 1 : 1000), 4, order),
               integer(kept.size(), 4, order), integer(frame.size(), 4, order), kept});
}

Bytes Pcap::file(const std::vector<Bytes>& frames) const {
  Bytes all = header();
  for (const Bytes& frame : frames) append(all, record(frame));
  return all;
}

Bytes Pcapng::block(std::uint32_t type, const Bytes& body) const {
  const Bytes length = integer(12 + padded(body).size(), 4, order);
  return join({integer(type, 4, order), length, padded(body), length});
}

Bytes Pcapng::option(std::uint16_t code, const Bytes& value) const {
  return join({integer(code, 2, order), integer(value.size(), 2, order), padded(value)});
}

Bytes Pcapng::section() const {
  return block(0x0A0D0D0A, join({integer(0x1A2B3C4D, 4, order), integer(1, 2, order), Bytes(2),
                                 integer(UINT64_MAX, 8)}));
}

Bytes Pcapng::interface(std::uint16_t link_type, std::uint32_t snap_bytes,
                        const Bytes& options) const {
  return block(
      1, join({integer(link_type, 2, order), Bytes(2), integer(snap_bytes, 4, order), options}));
}

Bytes Pcapng::enhanced(const Bytes& frame, std::uint32_t interface, std::uint64_t ticks) const {
  const Bytes length = integer(frame.size(), 4, order);
  return block(6, join({integer(interface, 4, order), integer(ticks >> 32, 4, order),
                        integer(ticks, 4, order), length, length, frame}));
}

Bytes Pcapng::obsolete(const Bytes& frame, std::uint16_t interface, std::uint64_t ticks) const {
  const Bytes length = integer(frame.size(), 4, order);
  const Bytes drops = integer(0xFFFF, 2);
  return block(2, join({integer(interface, 2, order), drops, integer(ticks >> 32, 4, order),
                        integer(ticks, 4, order), length, length, frame}));
}

Bytes Pcapng::simple(const Bytes& frame, std::size_t snap_bytes) const {
  return block(3, join({integer(frame.size(), 4, order), slice(frame, 0, snap_bytes)}));
}

Bytes Pcapng::file(std::uint16_t link_type, const std::vector<Bytes>& frames) const {
  Bytes all = join({section(), interface(link_type)});
  for (const Bytes& frame : frames) append(all, enhanced(frame));
  return all;
}

}  // namespace headrace::test
