#include "jobs/results.hpp"

#include <nlohmann/json.hpp>
#include <utility>

namespace headrace::jobs {
namespace {

Json result_of(const ReceiveSummary& summary) {
  const StreamStats& stats = summary.stats;
  const Ledger& ledger = stats.ledger;
  Json result{{"source", summary.source},
              {"received", ledger.received},
              {"placed", ledger.placed},
              {"duplicate", ledger.duplicate},
              {"late", ledger.late},
              {"stray", ledger.stray},
              {"malformed", ledger.malformed},
              {"filtered", ledger.filtered},
              {"expected", ledger.expected},
              {"lost", ledger.lost},
              {"reordered", ledger.reordered},
              {"restarts", ledger.restarts},
              {"source_drops", stats.source_drops},
              {"windows", stats.windows},
              {"window_packets", summary.shape.slots},
              {"window_bytes", summary.shape.slots * summary.shape.payload_bytes},
              {"workload", to_string(summary.workload)},
              {"rows_out_of_range", stats.rows_out_of_range},
              {"seconds", stats.seconds},
              {"gbps", stats.gbps}};
  if (summary.device.kind == DeviceKind::gpu) {
    result["gpu_sm_percent"] = summary.usage ? Json(summary.usage->compute_percent) : Json();
    result["gpu_memory_percent"] = summary.usage ? Json(summary.usage->memory_percent) : Json();
  }
  for (const auto& [key, figure] : summary.figures) result.emplace(key, figure);
  return result;
}

Json result_of(const SenderStats& stats) {
  return {
      {"sent", stats.sent},           {"dropped", stats.dropped}, {"duplicated", stats.duplicated},
      {"reordered", stats.reordered}, {"seconds", stats.seconds}, {"gbps", stats.gbps}};
}

}  // namespace

void add_results(Envelope& envelope, const ReceiveSummary& summary) {
  envelope.set_device(summary.device);
  envelope.add_result(result_of(summary));
}

void add_results(Envelope& envelope, const SenderStats& stats) {
  envelope.add_result(result_of(stats));
}

void add_results(Envelope& envelope, const DemoSummary& summary) {
  Json result = result_of(summary.receiver);
  result["sender"] = result_of(summary.sender);
  result["tone_bin"] = summary.tone_bin;
  result["peak_bin"] = summary.peak_bin;
  result["peak_db"] = summary.peak_db;
  envelope.set_device(summary.receiver.device);
  envelope.add_result(std::move(result));
}

void add_results(Envelope& envelope, std::span<const Device> devices,
                 std::span<const ModuleInfo> modules) {
  for (const Device& device : devices) {
    Json result = to_json(device.info());
    Json& capabilities = result["capabilities"] = Json::array();
    for (const Capability capability : device.capabilities()) {
      capabilities.push_back(to_string(capability));
    }
    envelope.add_result(std::move(result));
  }
  Json entries = Json::array();
  for (const ModuleInfo& entry : modules) {
    entries.push_back({{"name", entry.name},
                       {"purpose", entry.purpose},
                       {"available", entry.problem.empty()},
                       {"problem", entry.problem.empty() ? Json() : Json(entry.problem)}});
  }
  envelope.set("modules", std::move(entries));
}

}  // namespace headrace::jobs
