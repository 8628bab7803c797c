#include "wire.hpp"

namespace headrace::rdma {
namespace {

constexpr std::uint32_t magic = 0x4852'444D;  // "HRDM"

template <typename Number>
void put(std::span<std::byte> bytes, std::size_t offset, Number value) noexcept {
  for (std::size_t index = 0; index < sizeof value; ++index) {
    bytes[offset + index] = static_cast<std::byte>(value >> (8 * (sizeof value - 1 - index)));
  }
}

template <typename Number>
Number get(std::span<const std::byte> bytes, std::size_t offset) noexcept {
  std::uint64_t value = 0;
  for (const std::byte byte : bytes.subspan(offset, sizeof(Number))) {
    value = (value << 8) | std::to_integer<std::uint64_t>(byte);
  }
  return static_cast<Number>(value);
}

bool has_only_its_fields(const Greeting& greeting) noexcept {
  const bool stream = greeting.service == Service::stream;
  const bool accepted = greeting.verdict == Verdict::accepted;
  const bool has_end = stream && accepted;
  const bool has_identity = !stream && (accepted || greeting.verdict == Verdict::request);
  return (greeting.message_bytes != 0) == stream && greeting.message_bytes <= max_message_bytes &&
         (has_end ? greeting.end_address % 8 == 0
                  : greeting.end_address == 0 && greeting.end_key == 0) &&
         (has_identity || greeting.identity == 0);
}

constexpr std::size_t seal_offset = 24;

// It shows damage and mix-ups. What the peer can really reach is enforced by the exporter's device.
std::uint64_t seal_of(const Descriptor& descriptor, std::uint64_t identity) noexcept {
  for (std::size_t offset = 0; offset < seal_offset; offset += 8) {
    identity = detail::splitmix64(identity, get<std::uint64_t>(descriptor, offset));
  }
  return identity;
}

}  // namespace

Greeting::Bytes Greeting::encode() const noexcept {
  Bytes bytes{};
  put(bytes, 0, magic);
  bytes[4] = std::byte{protocol_version};
  bytes[5] = static_cast<std::byte>(service);
  bytes[6] = static_cast<std::byte>(verdict);
  put(bytes, 8, message_bytes);
  put(bytes, 12, end_key);
  put(bytes, 16, end_address);
  put(bytes, 24, identity);
  return bytes;
}

std::optional<Greeting> Greeting::decode(std::span<const std::byte> bytes) noexcept {
  if (bytes.size() < sizeof(Bytes) || get<std::uint32_t>(bytes, 0) != magic ||
      bytes[4] != std::byte{protocol_version} || bytes[7] != std::byte{0}) {
    return std::nullopt;
  }
  const Greeting greeting{.service = static_cast<Service>(bytes[5]),
                          .verdict = static_cast<Verdict>(bytes[6]),
                          .message_bytes = get<std::uint32_t>(bytes, 8),
                          .end_key = get<std::uint32_t>(bytes, 12),
                          .end_address = get<std::uint64_t>(bytes, 16),
                          .identity = get<std::uint64_t>(bytes, 24)};
  const bool known = (greeting.service == Service::stream || greeting.service == Service::tasks) &&
                     greeting.verdict <= Verdict::failed;
  if (!known || !has_only_its_fields(greeting)) return std::nullopt;
  return greeting;
}

Descriptor ExportedRange::seal(std::uint64_t identity) const noexcept {
  Descriptor descriptor{};
  put(descriptor, 0, address);
  put(descriptor, 8, size_bytes);
  put(descriptor, 16, key);
  descriptor[20] = static_cast<std::byte>(permissions.read);
  descriptor[21] = static_cast<std::byte>(permissions.write);
  descriptor[22] = static_cast<std::byte>(permissions.atomic);
  put(descriptor, seal_offset, seal_of(descriptor, identity));
  return descriptor;
}

std::optional<ExportedRange> ExportedRange::unseal(const Descriptor& descriptor,
                                                   std::uint64_t identity) noexcept {
  if (get<std::uint64_t>(descriptor, seal_offset) != seal_of(descriptor, identity)) {
    return std::nullopt;
  }
  return ExportedRange{.address = get<std::uint64_t>(descriptor, 0),
                       .size_bytes = get<std::uint64_t>(descriptor, 8),
                       .key = get<std::uint32_t>(descriptor, 16),
                       .permissions = {.read = descriptor[20] != std::byte{0},
                                       .write = descriptor[21] != std::byte{0},
                                       .atomic = descriptor[22] != std::byte{0}}};
}

}  // namespace headrace::rdma
