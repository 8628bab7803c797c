#include "net/file/capture_reader.hpp"

#include <fmt/format.h>

#include <utility>

namespace headrace::net::file {

bool CaptureReader::recognises(Segment start) noexcept {
  return PcapParser::recognises(start) || PcapngParser::recognises(start);
}

CaptureReader::CaptureReader(Input input) : input_(std::move(input)), parser_(PcapngParser{}) {
  if (input_.await(PcapParser::header_bytes) != Status::ok) {
    input_.refuse("the capture is cut short inside its header; copy or capture it again");
  }
  if (PcapParser::recognises(input_.buffered())) parser_.emplace<PcapParser>(input_.buffered());
  input_.reserve(max_record_bytes);
}

void CaptureReader::rewind() {
  if (position_.damage != nullptr && position_.record_offset == 0) {
    input_.refuse(fmt::format("its header {}; copy or capture it again", position_.damage));
  }
  input_.rewind();
  position_ = {};
  if (auto* pcapng = std::get_if<PcapngParser>(&parser_)) *pcapng = {};
}

std::optional<std::uint16_t> CaptureReader::only_link_type() const noexcept {
  if (const auto* pcap = std::get_if<PcapParser>(&parser_)) return pcap->link_type();
  return std::nullopt;
}

std::optional<std::uint64_t> CaptureReader::cut_record_offset() const noexcept {
  if (input_.read_bytes() == position_.record_offset) return std::nullopt;
  return position_.record_offset;
}

std::string CaptureReader::failure() const {
  if (position_.damage == nullptr) return input_.failure();
  return fmt::format(
      "cannot read {} to its end: the record at byte {} {}; all before it was read, so use that "
      "or copy the capture again",
      input_.name(), position_.record_offset, position_.damage);
}

}  // namespace headrace::net::file
