#include "bench/query.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/registry.hpp"
#include "bench/result.hpp"
#include "bench/sweep.hpp"
#include "core/text.hpp"

namespace headrace::bench {
namespace {

constexpr int name_columns = 30;

std::string describe_attributes(std::span<const StepType> steps) {
  std::string text = "Attributes:\n";
  for (const Attribute& attribute : attributes_of(steps)) {
    text += fmt::format("  {:<{}}{}: {} ({})\n", attribute.name + ' ', name_columns, attribute.help,
                        attribute.range_text(), to_text(attribute.fallback));
  }
  return text;
}

std::string describe_limits(const Limits& limits) {
  const std::size_t job_bytes = std::min(limits.buffer_bytes, max_job_bytes);
  return fmt::format(": jobs of up to {}, {}", detail::format_size(job_bytes),
                     limits.chain_segments == 1
                         ? "no chains"
                         : fmt::format("chains of up to {}", limits.chain_segments));
}

std::string capabilities(const Device& named, std::span<const StepType> steps,
                         jobs::Envelope& envelope) {
  const bool network = named.info().network.has_value();
  const Device device = network ? open_device("cpu") : named;
  set_devices(envelope, device, network ? std::optional{named} : std::nullopt);
  std::string text =
      network ? fmt::format("{} is a network device, which runs no tasks: those run on the CPU.\n",
                            detail::quote(named.name()))
              : "";
  text += fmt::format("Steps on {} ({}):\n", device.name(), device.info().model);
  for (const StepType& step : steps) {
    const bool supported = !step.capability || device.has(*step.capability);
    std::optional<Limits> limits;
    if (supported && step.capability) limits = device.limits(*step.capability);
    add_step(envelope, step, supported, limits);
    text += fmt::format("  {:<{}}{}{}\n", step.name + ' ', name_columns, supported ? "yes" : "no",
                        limits ? describe_limits(*limits) : "");
  }
  return text + '\n' + describe_attributes(steps);
}

std::string sweep_properties(std::span<const StepType> steps, jobs::Envelope& envelope) {
  std::vector<Attribute> properties;
  for (const NumericFlag& flag : numeric_flags()) {
    properties.push_back(flag.attribute(flag.name));
    properties.back().fallback = {};
  }
  std::ranges::copy_if(attributes_of(steps), std::back_inserter(properties), &Attribute::numeric);
  std::string text = "--sweep NAME,FROM,TO,STEP takes +N or *N as its step, and these names:\n";
  for (const Attribute& property : properties) {
    add_attribute(envelope, property);
    text += fmt::format("  {:<{}}{}\n", property.name + ' ', name_columns, property.range_text());
  }
  return text;
}

}  // namespace

Query parse_query(std::string_view text, std::string_view what) {
  const Attribute choice =
      Attribute::choice(std::string{what}, {"device-capabilities", "sweep-properties"}, {});
  return choice.parse(text) == choice.fallback ? Query::device_capabilities
                                               : Query::sweep_properties;
}

std::vector<StepType> steps_to_show(std::span<const std::string> names) {
  std::vector<StepType> steps = all_steps();
  for (const std::string& name : names) {
    StepType step = find_step(name);
    if (std::ranges::find(steps, step.name, &StepType::name) == steps.end()) {
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

std::string describe_steps(std::span<const StepType> steps) {
  std::string text = "Steps (doca_ may go before the name of a step or an attribute):\n";
  for (const StepType& step : steps) {
    text += fmt::format("  {:<{}}{}\n", step.name + ' ', name_columns, step.help);
  }
  return text + '\n' + describe_attributes(steps);
}

std::string answer(Query query, const Options& options, jobs::Envelope& envelope) {
  const Device device = open_device(options.device);
  const std::vector<StepType> steps = steps_to_show(options.steps);
  return query == Query::device_capabilities ? capabilities(device, steps, envelope)
                                             : sweep_properties(steps, envelope);
}

}  // namespace headrace::bench
