#include "bench/table/figures.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "core/text.hpp"

namespace headrace::bench::table {
namespace {

Repeat to_repeat(const TableOptions& options, const Trial& trial) {
  const auto gpu = [&](double DeviceUsage::* part) {
    return trial.gpu ? Value{(*trial.gpu).*part} : Value{};
  };
  return {.jobs = trial.packets,
          .bytes = trial.packets * options.payload_bytes,
          .seconds = trial.seconds,
          .figures = {{"drops", trial.drops},
                      {"tx_gbps", trial.sender_gbps ? Value{*trial.sender_gbps} : Value{}},
                      {"cpu_master_pct", trial.other_cpu_percent},
                      {"cpu_tx_pct", trial.sender_cpu_percent},
                      {"cpu_rx_pct", trial.receiver_cpu_percent},
                      {"gpu_sm_pct", gpu(&DeviceUsage::compute_percent)},
                      {"gpu_mem_pct", gpu(&DeviceUsage::memory_percent)}}};
}

/// An entry's trials, taken together.
struct Summary {
  Summary(const TableOptions& options, const Entry& entry) {
    const auto count = static_cast<double>(entry.trials.size());
    for (const Trial& trial : entry.trials) {
      gbps += to_repeat(options, trial).gbps() / count;
      packets += trial.packets;
      drops += trial.drops;
      receiver_cpu_percent += trial.receiver_cpu_percent / count;
      sender_cpu_percent += trial.sender_cpu_percent / count;
      if (trial.gpu) gpu_percent = gpu_percent.value_or(0) + trial.gpu->compute_percent / count;
      if (trial.findings.verified == true) findings.pass();
      if (trial.findings.verified == false) findings.fail(trial.findings.first_failure);
    }
    if (entry.trials.size() < 2) return;
    double squares = 0;
    for (const Trial& trial : entry.trials) {
      squares += std::pow(to_repeat(options, trial).gbps() - gbps, 2);
    }
    deviation = std::sqrt(squares / (count - 1));
  }

  std::string rate() const {
    return fmt::format("{:.2f}", gbps) + (deviation ? fmt::format(" ± {:.2f}", *deviation) : "");
  }
  double drop_percent() const noexcept {
    return 100 * static_cast<double>(drops) / static_cast<double>(packets + drops);
  }

  double gbps = 0;
  std::optional<double> deviation;
  std::uint64_t packets = 0;
  std::uint64_t drops = 0;
  double receiver_cpu_percent = 0;
  double sender_cpu_percent = 0;
  std::optional<double> gpu_percent;
  Findings findings;
};

template <typename Held>
Value value_of(const std::optional<Held>& held) {
  return held ? Value{*held} : Value{};
}

}  // namespace

std::vector<std::string> csv_columns() {
  return {"lang",           "backend",
          "post_process",   "payload",
          "batch",          "pairs",
          "target_gbps",    "rep",
          "seconds",        "packets",
          "bytes",          "pps",
          "gbps",           "rx_gbps",
          "drops",          "drops_kind",
          "cpu_master_pct", "cpu_tx_pct",
          "cpu_rx_pct",     "gpu_sm_pct",
          "gpu_mem_pct",    "post_process_batch",
          "tx_gbps",        "verified",
          "device"};
}

std::vector<Value> csv_row(const TableOptions& options, const Entry& entry) {
  const Trial& trial = entry.trials.back();
  const Repeat repeat = to_repeat(options, trial);
  NamedValues cells{{"lang", "cpp"},
                    {"backend", entry.cell.transport},
                    {"post_process", std::string{to_string(entry.cell.workload)}},
                    {"payload", options.payload_bytes},
                    {"batch", trial.window_packets},
                    {"pairs", std::uint64_t{1}},
                    {"target_gbps", trial.sender_gbps ? options.target_gbps.value_or(0) : 0},
                    {"rep", entry.trials.size()},
                    {"seconds", repeat.seconds},
                    {"packets", repeat.jobs},
                    {"bytes", repeat.bytes},
                    {"pps", repeat.ops_per_second()},
                    {"gbps", repeat.gbps()},
                    {"rx_gbps", repeat.gbps()},
                    {"drops_kind", "sent_not_placed"},
                    {"post_process_batch", entry.cell.batch_bytes},
                    {"verified", value_of(trial.findings.verified)},
                    {"device", options.device}};
  cells.insert(repeat.figures.begin(), repeat.figures.end());
  std::vector<Value> row;
  for (const std::string& column : csv_columns()) row.push_back(std::move(cells.at(column)));
  return row;
}

Result to_result(const TableOptions& options, const Entry& entry) {
  const Cell& cell = entry.cell;
  const Summary summary{options, entry};
  const std::string workload{to_string(cell.workload)};
  Result result{.steps = {"receive"},
                .job_bytes = options.payload_bytes,
                .parameters = {{"transport", cell.transport},
                               {"workload", workload},
                               {"workload-batch-bytes", cell.batch_bytes},
                               {"payload-bytes", options.payload_bytes}},
                .findings = summary.findings};
  if (options.source) result.parameters["source"] = *options.source;
  if (options.target_gbps) result.parameters["target-gbps"] = *options.target_gbps;
  for (const Trial& trial : entry.trials) result.repeats.push_back(to_repeat(options, trial));
  result.findings.counts = {{"drops", summary.drops}};
  result.findings.figures = {{"gbps_mean", summary.gbps},
                             {"gbps_deviation", value_of(summary.deviation)},
                             {"gpu_sm_pct", value_of(summary.gpu_percent)},
                             {"window_packets", entry.trials.front().window_packets}};
  return result;
}

std::string describe(const TableOptions& options, const Entry& entry) {
  const Summary summary{options, entry};
  return fmt::format("{} Gb/s, {} dropped", summary.rate(), summary.drops);
}

std::string format_table(const TableOptions& options, std::span<const Entry> entries) {
  const auto line = [](const auto&... cells) {
    return fmt::format("{:<10}{:<10}{:>9}{:>18}{:>20}{:>10}{:>10}{:>10}  {}\n", cells...);
  };
  const auto percent = [](std::optional<double> share) {
    return share ? fmt::format("{:.0f}", *share) : "-";
  };
  std::string text = line("transport", "workload", "batch", "Gb/s received", "drops", "GPU SM %",
                          "rx CPU %", "tx CPU %", "verified");
  for (const Entry& entry : entries) {
    const Summary summary{options, entry};
    const std::optional<bool> verified = summary.findings.verified;
    const bool sent = entry.trials.front().sender_gbps.has_value();
    text += line(entry.cell.transport, to_string(entry.cell.workload),
                 detail::format_size(entry.cell.batch_bytes), summary.rate(),
                 summary.drops == 0
                     ? "0"
                     : fmt::format("{} ({:.1f}%)", summary.drops, summary.drop_percent()),
                 percent(summary.gpu_percent), percent(summary.receiver_cpu_percent),
                 sent ? percent(summary.sender_cpu_percent) : "-",
                 !verified ? "-" : (*verified ? "yes" : "NO"));
  }
  return text;
}

}  // namespace headrace::bench::table
