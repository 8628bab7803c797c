#pragma once

#include <span>

#include "jobs/demo.hpp"
#include "jobs/envelope.hpp"
#include "jobs/receive.hpp"

/// Each job's part of the envelope. docs/cli.md lists the keys.
namespace headrace::jobs {

void add_results(Envelope& envelope, const ReceiveSummary& summary);
void add_results(Envelope& envelope, const SenderStats& stats);
void add_results(Envelope& envelope, const DemoSummary& summary);
void add_results(Envelope& envelope, std::span<const Device> devices,
                 std::span<const ModuleInfo> modules);

}  // namespace headrace::jobs
