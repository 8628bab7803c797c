#include "jobs/envelope.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "headrace/core/version.hpp"

namespace headrace::jobs {
namespace {

constexpr int schema = 1;

Json environment(const DeviceInfo& cpu) {
  utsname system{};
  ::uname(&system);
  return {{"kernel", fmt::format("{} {}", system.sysname, system.release)},
          {"architecture", std::string{system.machine}},
          {"cpu", cpu.model},
          {"cores", std::thread::hardware_concurrency()}};
}

}  // namespace

Envelope::Envelope(std::string_view tool, std::span<const std::string> command) {
  const DeviceInfo cpu = open_device("cpu").info();
  body_ = std::make_unique<Json>(Json{{"schema", schema},
                                      {"tool", tool},
                                      {"command", command},
                                      {"version", version()},
                                      {"device", to_json(cpu)},
                                      {"environment", environment(cpu)},
                                      {"results", Json::array()}});
}

Envelope::~Envelope() = default;

void Envelope::set_device(const DeviceInfo& device) { set("device", to_json(device)); }

void Envelope::add_result(Json result) { (*body_)["results"].push_back(std::move(result)); }

void Envelope::set(const std::string& key, Json value) { (*body_)[key] = std::move(value); }

void Envelope::write(OutputFile& file, const Outcome& outcome,
                     std::span<const std::string> warnings) const {
  Json body = *body_;
  body["warnings"] = warnings;
  if (!outcome.ok()) body["error"] = outcome.error;
  const std::string text = body.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  file.append(std::as_bytes(std::span{text}));
  file.finish();
}

Json to_json(const DeviceInfo& device) {
  Json json{{"name", device.name}, {"kind", to_string(device.kind)}};
  for (const auto& [key, value] : {std::pair{"model", &device.model},
                                   {"pci_address", &device.pci_address},
                                   {"driver_version", &device.driver_version},
                                   {"firmware_version", &device.firmware_version}}) {
    if (!value->empty()) json[key] = *value;
  }
  if (device.memory_bytes != 0) json["memory_bytes"] = device.memory_bytes;
  return json;
}

}  // namespace headrace::jobs
