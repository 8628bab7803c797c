#pragma once

#include <optional>
#include <string>
#include <variant>

#include "net/file/input.hpp"
#include "net/file/pcap.hpp"
#include "net/file/pcapng.hpp"
#include "net/file/record.hpp"

namespace headrace::net::file {

/// The frames of a capture in either format.
class CaptureReader {
 public:
  /// Whether the first four bytes are those of a capture.
  static bool recognises(Segment start) noexcept;

  /// Takes an input at the start of a recognised capture, and waits for its header. Throws
  /// SetupError.
  explicit CaptureReader(Input input);

  Input& input() noexcept { return input_; }
  const Input& input() const noexcept { return input_; }

  /// `ok`, `again`, `end_of_stream` or `io_failed`. The frame is valid until the next call.
  Status next(Frame& frame) noexcept {
    if (const auto* pcap = std::get_if<PcapParser>(&parser_)) {
      return pcap->next(input_, position_, frame);
    }
    return std::get_if<PcapngParser>(&parser_)->next(input_, position_, frame);
  }

  /// As `Input::rewind()`. Also throws SetupError if the file's own header proved damaged.
  void rewind();

  /// The link type of every frame, where the format has only one.
  std::optional<std::uint16_t> only_link_type() const noexcept;

  /// After `end_of_stream`: where the record starts that the input ended inside, if it did.
  std::optional<std::uint64_t> cut_record_offset() const noexcept;

  /// After `io_failed`: the message.
  std::string failure() const;

 private:
  Input input_;
  Position position_;
  std::variant<PcapngParser, PcapParser> parser_;
};

}  // namespace headrace::net::file
