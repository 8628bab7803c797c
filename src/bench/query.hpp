#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/step.hpp"
#include "jobs/envelope.hpp"

namespace headrace::bench {

enum class Query : std::uint8_t { device_capabilities, sweep_properties };

/// Throws SetupError, which names the value as `what`.
Query parse_query(std::string_view text, std::string_view what);

/// Every step that can be found, and those of `names`, which may be paths. Throws SetupError.
std::vector<StepType> steps_to_show(std::span<const std::string> names);

/// The steps and their attributes, for `--help`.
std::string describe_steps(std::span<const StepType> steps);

/// Answers in the envelope, and returns the same as text. Throws SetupError.
std::string answer(Query query, const Options& options, jobs::Envelope& envelope);

// Entries of the envelope's `results`.
void add_step(jobs::Envelope& envelope, const StepType& step, bool supported,
              const std::optional<Limits>& limits);
void add_attribute(jobs::Envelope& envelope, const Attribute& attribute);

}  // namespace headrace::bench
