#include "bench/report/results.hpp"

#include <nlohmann/json.hpp>

#include "bench/report/wording.hpp"

namespace headrace::bench::report {
namespace {

using jobs::Json;

Json json_of(const Settings& settings) {
  Json json = Json::object();
  for (const auto& [name, setting] : settings) json[name] = setting.text;
  return json;
}

Json json_of(const StoredRun& run) {
  return {{"file", run.file},
          {"tool", run.tool},
          {"version", run.version},
          {"command", run.command},
          {"device", json_of(run.device)},
          {"environment", json_of(run.environment)},
          {"error", run.error ? Json(*run.error) : Json()},
          {"points", run.points.size()}};
}

Json json_of(const Point& point) {
  return {{"name", point.name},
          {"mode", point.mode},
          {"path", point.path.empty() ? Json() : Json(point.path)},
          {"parameters", json_of(point.settings)},
          {"verified",
           point.check == Check::unchecked ? Json() : Json(point.check == Check::verified)}};
}

Json json_of(const Pair::Side& side) {
  Json json = json_of(*side.point);
  json["value"] = side.figure->value;
  json["repeats"] = side.figure->repeats;
  return json;
}

Json json_of(std::span<const Point* const> points) {
  Json json = Json::array();
  for (const Point* point : points) json.push_back(json_of(*point));
  return json;
}

}  // namespace

void add_results(jobs::Envelope& envelope, const Comparison& comparison) {
  for (const Pair& pair : comparison.pairs) {
    envelope.add_result(
        {{"verdict", to_string(pair.verdict)},
         {"reason", pair.doubt == Doubt::none ? Json() : Json(to_string(pair.doubt))},
         {"measure", json_key(pair.a.figure->measure)},
         {"speedup", pair.speedup ? Json(*pair.speedup) : Json()},
         {"interval", pair.interval ? Json{pair.interval->low, pair.interval->high} : Json()},
         {"a", json_of(pair.a)},
         {"b", json_of(pair.b)},
         {"differences", pair.differences}});
  }
  envelope.set("a", json_of(comparison.a));
  envelope.set("b", json_of(comparison.b));
  envelope.set("confidence", comparison.options.confidence);
  envelope.set("tolerance", comparison.options.tolerance);
  envelope.set("only_in_a", json_of(comparison.only_in_a));
  envelope.set("only_in_b", json_of(comparison.only_in_b));
}

void add_results(jobs::Envelope& envelope, std::span<const StoredRun> runs) {
  for (const StoredRun& run : runs) envelope.add_result(json_of(run));
}

}  // namespace headrace::bench::report
