#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>

#include "headrace/core/device.hpp"
#include "jobs/outcome.hpp"
#include "jobs/output_file.hpp"

namespace headrace::jobs {

using Json = nlohmann::ordered_json;

/// What `--json` writes: a command's results with what produced them. Keys are only ever added.
class Envelope {
 public:
  /// The device is the CPU until it is set.
  Envelope(std::string_view tool, std::span<const std::string> command);
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;
  ~Envelope();

  void set_device(const DeviceInfo& device);
  void add_result(Json result);
  /// A key of the command's own, beside `results`.
  void set(const std::string& key, Json value);

  /// Bytes that are not UTF-8 become U+FFFD. Throws Error.
  void write(OutputFile& file, const Outcome& outcome, std::span<const std::string> warnings) const;

 private:
  std::unique_ptr<Json> body_;
};

/// Leaves out what the device does not have.
Json to_json(const DeviceInfo& device);

}  // namespace headrace::jobs
