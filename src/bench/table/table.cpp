#include "bench/table/table.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/remote/loop.hpp"
#include "bench/table/figures.hpp"
#include "core/text.hpp"
#include "headrace/compute/context.hpp"
#include "net/uri.hpp"

namespace headrace::bench::table {
namespace {

std::string name_of(const Cell& cell) {
  return fmt::format("{}, {}, {}", cell.transport, to_string(cell.workload),
                     detail::format_size(cell.batch_bytes));
}

/// A plan that cannot be made says why.
void try_workloads(const Device& device, std::span<const Workload> workloads) {
  Engine engine;
  compute::Context context{engine, device};
  for (const Workload workload : workloads) {
    if (workload == Workload::none) continue;
    const compute::Plan plan{context, {.workload = workload, .samples = compute::gemm_size}};
  }
}

void leave_cards_alone() {
  const remote::RdmaAddress address = remote::find_rdma_address();
  if (address.in_software) return;
  throw SetupError(fmt::format(
      "{} is a real card's address; to use it, name it with --transports rdma", address.host));
}

}  // namespace

TableJob::TableJob(const TableOptions& options, jobs::FileClaims& files, jobs::Messages& messages)
    : options_(completed(options)), messages_(messages), device_(open_device(options.device)) {
  if (options_.csv_file) {
    csv_.emplace(files, "--csv-output-file", *options_.csv_file, csv_columns(),
                 options_.csv_append);
  }
  try_workloads(device_, options_.workloads);
  choose_transports();
}

void TableJob::choose_transports() {
  transports_ = options_.transports;
  if (options_.source) transports_ = {net::Uri{*options_.source}.scheme()};
  for (const std::string& transport : transports_) {
    try {
      try_transport(options_, transport);
    } catch (const SetupError& error) {
      throw SetupError(fmt::format("cannot run {}: {}", transport, error.what()));
    }
  }
  if (!transports_.empty()) return;

  for (const std::string& transport : all_transports()) {
    try {
      if (transport == "rdma") leave_cards_alone();
      try_transport(options_, transport);
      transports_.push_back(transport);
    } catch (const SetupError& error) {
      if (transport == "mem") throw;  // It needs nothing that the others do not.
      skipped_[transport] = error.what();
    }
  }
}

jobs::Outcome TableJob::run() {
  jobs::Outcome outcome;
  for (const std::string& transport : transports_) {
    for (const Workload workload : options_.workloads) {
      for (const std::size_t batch_bytes : options_.batch_bytes) {
        if (!stop_) run_cell({transport, workload, batch_bytes}, outcome);
      }
    }
  }
  return outcome;
}

void TableJob::run_cell(const Cell& cell, jobs::Outcome& outcome) {
  Entry entry{cell, {}};
  try {
    while (entry.trials.size() < options_.repeats) {
      std::optional<Trial> trial = run_trial(options_, cell, stop_, messages_);
      if (!trial) break;
      if (trial->findings.verified == false) {
        outcome.fail(jobs::ExitStatus::check_failed,
                     fmt::format("{} is not verified: {}; check the link and the device",
                                 name_of(cell), trial->findings.first_failure));
      }
      entry.trials.push_back(std::move(*trial));
      if (csv_) csv_->write_row(csv_row(options_, entry));
    }
  } catch (const std::exception& error) {
    const std::string failure = fmt::format("{} failed: {}", name_of(cell), error.what());
    messages_.warn(failure);
    outcome.fail(jobs::ExitStatus::failed, failure);
  }
  if (entry.trials.empty()) return;
  messages_.note(fmt::format("{}: {}", name_of(cell), describe(options_, entry)));
  entries_.push_back(std::move(entry));
}

void TableJob::add_results(jobs::Envelope& envelope) const {
  envelope.set_device(device_.info());
  set_sweep(envelope, {"transport", "workload", "workload-batch-bytes"});
  envelope.set("skipped", skipped_);
  for (const Entry& entry : entries_) add_result(envelope, to_result(options_, entry));
}

std::string TableJob::text() const {
  std::string text = format_table(options_, entries_);
  for (const auto& [transport, reason] : skipped_) {
    text += fmt::format("{} was skipped: {}\n", transport, reason);
  }
  return text;
}

}  // namespace headrace::bench::table
