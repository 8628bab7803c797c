#include "bench/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>

#include "bench/registry.hpp"
#include "core/text.hpp"

namespace headrace::bench {
namespace {

using detail::quote;

const Attribute* find_attribute(std::span<const Attribute> attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, plain_name(name),
                                       [](const Attribute& one) { return plain_name(one.name); });
  return found == attributes.end() ? nullptr : &*found;
}

/// `known` are the names that would have done.
[[noreturn]] void refuse_name(std::string_view what, std::string_view name,
                              std::span<const std::string_view> known) {
  for (const StepType& step : built_in_steps()) {
    if (find_attribute(step.attributes, name) == nullptr) continue;
    throw SetupError(
        fmt::format("{} {} is for a step that is not in the pipeline, such as {}; leave it out, or "
                    "add the step",
                    what, quote(name), step.name));
  }
  throw SetupError(fmt::format("the pipeline has no {} {}; {}", what, quote(name),
                               detail::suggest(without_doca(name), known)));
}

AttributeValues read_attributes(const Options& options, std::span<const Attribute> declared) {
  AttributeValues values;
  std::vector<std::string_view> names;
  names.reserve(declared.size());
  for (const Attribute& attribute : declared) names.emplace_back(attribute.name);
  for (const std::string_view given : options.attributes) {
    const std::size_t equals = given.find('=');
    if (equals == std::string_view::npos) {
      throw SetupError(fmt::format("--attribute is {}; write NAME=VALUE", quote(given)));
    }
    const Attribute* const attribute = find_attribute(declared, given.substr(0, equals));
    if (attribute == nullptr) refuse_name("attribute", given.substr(0, equals), names);
    const Value value = attribute->parse(unquoted(given.substr(equals + 1)));
    if (!values.all.emplace(attribute->name, value).second) {
      throw SetupError(fmt::format("{} is given more than once; keep one", attribute->name));
    }
  }
  for (const Attribute& attribute : declared)
    values.all.emplace(attribute.name, attribute.fallback);
  return values;
}

/// The value after `value`, if there is one of its type.
std::optional<std::int64_t> advance(std::int64_t value, std::int64_t step, bool multiply) {
  std::int64_t next = 0;
  const bool overflows = multiply ? __builtin_mul_overflow(value, step, &next)
                                  : __builtin_add_overflow(value, step, &next);
  return overflows ? std::nullopt : std::optional{next};
}

std::optional<double> advance(double value, double step, bool multiply) {
  // Rounded, so that steps of 0.1 reach 0.3 and not a little more.
  const std::string text = fmt::format("{:.12g}", multiply ? value * step : value + step);
  return std::strtod(text.c_str(), nullptr);
}

template <typename Number>
std::vector<Value> values_of(const Attribute& swept, std::span<const std::string> parts) {
  const auto from = std::get<Number>(swept.parse(parts[1]));
  const auto to = std::get<Number>(swept.parse(parts[2]));
  const bool multiply = parts[3].starts_with('*');
  Attribute any_step = swept;
  any_step.name = "the step of --sweep " + swept.name;
  any_step.least = Number{0};
  any_step.most = std::numeric_limits<Number>::max();
  const auto step = std::get<Number>(
      any_step.parse(std::string_view{parts[3]}.substr(multiply || parts[3].starts_with('+'))));
  if (from > to) {
    throw SetupError(fmt::format("--sweep {} runs from {} down to {}; give the lower value first",
                                 swept.name, from, to));
  }
  std::vector<Value> values;
  for (std::optional<Number> value = from; value && *value <= to && values.size() <= max_points;) {
    values.emplace_back(*value);
    const std::optional<Number> next = advance(*value, step, multiply);
    if (next && *next <= *value) {
      throw SetupError(fmt::format(
          "--sweep {} would never end, since {} does not raise {}; add more than 0, or multiply a "
          "positive value by more than 1",
          swept.name, quote(parts[3]), *value));
    }
    value = next;
  }
  return values;
}

Axis read_axis(std::string_view text, std::span<const Attribute> declared) {
  const std::vector<std::string> parts = split(text, ',');
  if (parts.size() != 4) {
    throw SetupError(fmt::format(
        "--sweep is {}; write NAME,FROM,TO,STEP, as in 'uniform-job-size,64,64K,*2'", quote(text)));
  }
  std::vector<std::string_view> names;
  for (const NumericFlag& flag : numeric_flags()) {
    if (plain_name(parts[0]) == flag.name) {
      return {std::string{flag.name}, &flag,
              values_of<std::int64_t>(flag.attribute(flag.name), parts)};
    }
    names.push_back(flag.name);
  }
  for (const Attribute& attribute : declared) {
    if (attribute.numeric()) names.emplace_back(attribute.name);
  }
  const Attribute* const attribute = find_attribute(declared, parts[0]);
  if (attribute == nullptr) refuse_name("sweep property", parts[0], names);
  if (!attribute->numeric()) {
    throw SetupError(
        fmt::format("cannot sweep {}: it is no number; run once for each value", attribute->name));
  }
  return {attribute->name, nullptr,
          attribute->type == Attribute::Type::real ? values_of<double>(*attribute, parts)
                                                   : values_of<std::int64_t>(*attribute, parts)};
}

detail::Cores cores_of_threads(const Options& options) {
  const detail::Cores allowed = detail::allowed_cores();
  detail::Cores cores = options.cores.value_or(allowed);
  // The first core takes most of the kernel's own work, so it is the last to be chosen.
  if (!options.cores) std::ranges::rotate(cores, cores.begin() + 1);
  const std::size_t count = options.core_count.value_or(options.cores ? cores.size() : 1);
  if (count > cores.size()) {
    throw SetupError(fmt::format("--core-count is {}, and {} only {}; lower it", count,
                                 options.cores ? "the cores given are" : "this process may use",
                                 cores.size()));
  }
  if (count * options.threads_per_core > max_threads) {
    throw SetupError(fmt::format("cannot run {} threads; use at most {}",
                                 count * options.threads_per_core, max_threads));
  }
  detail::Cores of_threads;
  for (const unsigned core : std::span{cores}.first(count)) {
    if (!std::ranges::binary_search(allowed, core)) {
      throw SetupError(
          fmt::format("core {} is absent, or closed to this process; choose from those that "
                      "`taskset -cp $$` lists",
                      core));
    }
    if (std::ranges::find(of_threads, core) != of_threads.end()) {
      throw SetupError(fmt::format("core {} is listed twice; use --threads-per-core", core));
    }
    of_threads.insert(of_threads.end(), options.threads_per_core, core);
  }
  return of_threads;
}

Point base_point(const Options& options, std::span<const StepType> steps) {
  Point point{options, read_attributes(options, attributes_of(steps)), open_device(options.device)};
  if (point.device.info().network) {
    point.network_device = std::exchange(point.device, open_device("cpu"));
  }
  if (options.fault) {
    point.device = fault_device(point.device, parse_fault(*options.fault, "--fault"));
  }
  point.has_source = steps.front().role == Role::source;
  return point;
}

}  // namespace

Sweep::Sweep(const Options& options, std::span<const StepType> steps)
    : base_(base_point(options, steps)) {
  std::set<std::string> names;
  for (const std::string& text : options.sweeps) {
    const Axis& axis = axes_.emplace_back(read_axis(text, attributes_of(steps)));
    if (!names.insert(axis.name).second) {
      throw SetupError(fmt::format("{} is swept twice; keep one", axis.name));
    }
    size_ *= axis.values.size();
    if (size_ > max_points) {
      throw SetupError(
          fmt::format("the sweep has more than {} points; take larger steps", max_points));
    }
  }
}

const Value& Sweep::value_at(std::size_t axis, std::size_t index) const noexcept {
  for (std::size_t inner = axes_.size() - 1; inner > axis; --inner) {
    index /= axes_[inner].values.size();
  }
  return axes_[axis].values[index % axes_[axis].values.size()];
}

Point Sweep::point(std::size_t index) const {
  Point point = base_;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const Value& value = value_at(axis, index);
    if (const NumericFlag* const flag = axes_[axis].flag) {
      flag->set(point.options, std::get<std::int64_t>(value));
    } else {
      point.attributes.all[axes_[axis].name] = value;
    }
  }
  point.cores = cores_of_threads(point.options);
  return point;
}

std::string Sweep::describe(std::size_t index) const {
  std::vector<std::string> parts;
  parts.reserve(axes_.size());
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    parts.push_back(fmt::format("{} {}", axes_[axis].name, to_text(value_at(axis, index))));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::vector<Attribute> attributes_of(std::span<const StepType> steps) {
  std::vector<Attribute> attributes;
  for (const StepType& step : steps) {
    for (const Attribute& attribute : step.attributes) {
      if (find_attribute(attributes, attribute.name) == nullptr) attributes.push_back(attribute);
    }
  }
  return attributes;
}

}  // namespace headrace::bench
