#include <array>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "bench/query.hpp"
#include "bench/result.hpp"

namespace headrace::bench {
namespace {

using jobs::Json;

Json json_of(const Value& value) {
  return std::visit(
      []<typename Held>(const Held& held) {
        if constexpr (std::is_same_v<Held, std::monostate>) {
          return Json(nullptr);
        } else {
          return Json(held);
        }
      },
      value);
}

/// A key that is already there stays as it is.
void add_all(Json& object, const NamedValues& values) {
  for (const auto& [name, value] : values) object.emplace(name, json_of(value));
}

void add_rates(Json& object, const Repeat& repeat) {
  object["jobs"] = repeat.jobs;
  object["bytes"] = repeat.bytes;
  object["seconds"] = repeat.seconds;
  object["ops_per_second"] = repeat.ops_per_second();
  object["gbps"] = repeat.gbps();
  if (repeat.output_bytes == 0) return;
  object["output_bytes"] = repeat.output_bytes;
  object["output_gbps"] = repeat.output_gbps();
}

Json json_of(const Repeat& repeat) {
  Json json = Json::object();
  add_rates(json, repeat);
  if (repeat.latency_median_ns) json["latency_median_ns"] = *repeat.latency_median_ns;
  add_all(json, repeat.figures);
  return json;
}

Json json_of(const Latency& latency) {
  Json json = Json::object();
  for (const auto& [name, nanoseconds] : latency.figures) json[name] = nanoseconds;
  Json& histogram = json["histogram"] = Json::array();
  for (const auto& [low, high, count] : latency.histogram) histogram.push_back({low, high, count});
  return json;
}

Json json_of(const Attribute& attribute) {
  constexpr std::array type_names{"boolean", "integer", "real", "text"};
  return {{"name", attribute.name},
          {"type", type_names[static_cast<std::size_t>(attribute.type)]},
          {"default", json_of(attribute.fallback)},
          {"least", json_of(attribute.least)},
          {"most", json_of(attribute.most)},
          {"choices", attribute.choices},
          {"help", attribute.help}};
}

}  // namespace

void add_result(jobs::Envelope& envelope, const Result& result) {
  const Findings& findings = result.findings;
  Json json{
      {"steps", result.steps}, {"mode", to_string(result.mode)}, {"job_bytes", result.job_bytes}};
  add_rates(json, result.total());
  json["verified"] = findings.verified ? Json(*findings.verified) : Json(nullptr);
  if (findings.verified == false) json["failure"] = findings.first_failure;
  add_all(json["parameters"] = Json::object(), result.parameters);
  Json& repeats = json["repeats"] = Json::array();
  for (const Repeat& repeat : result.repeats) repeats.push_back(json_of(repeat));
  if (const auto noise = result.noise()) json["noise"] = *noise;
  if (result.latency) json["latency_ns"] = json_of(*result.latency);
  if (!findings.notes.empty()) json["notes"] = findings.notes;
  for (const auto& [name, count] : findings.counts) json.emplace(name, count);
  add_all(json, findings.figures);
  envelope.add_result(std::move(json));
}

void add_step(jobs::Envelope& envelope, const StepType& step, bool supported,
              const std::optional<Limits>& limits) {
  Json json{{"step", step.name}, {"help", step.help}, {"supported", supported}};
  if (limits) json["chain_segments"] = limits->chain_segments;
  Json& attributes = json["attributes"] = Json::array();
  for (const Attribute& attribute : step.attributes) attributes.push_back(json_of(attribute));
  envelope.add_result(std::move(json));
}

void add_attribute(jobs::Envelope& envelope, const Attribute& attribute) {
  envelope.add_result(json_of(attribute));
}

void set_devices(jobs::Envelope& envelope, const Device& device,
                 const std::optional<Device>& network_device) {
  envelope.set_device(device.info());
  if (network_device) envelope.set("network_device", jobs::to_json(network_device->info()));
}

void set_sweep(jobs::Envelope& envelope, const std::vector<std::string>& axes) {
  envelope.set("sweep", axes);
}

}  // namespace headrace::bench
