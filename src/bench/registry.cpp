#include "bench/registry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "bench/plugin/steps.hpp"
#include "bench/remote/steps.hpp"
#include "bench/steps/steps.hpp"
#include "core/text.hpp"

namespace headrace::bench {
namespace {

/// Steps that come from one place.
struct Family {
  /// Must not throw for a member that is broken.
  std::vector<StepType> (*list)();
  /// Null for steps that are built in. Others are found by name, as typed: this returns nothing for
  /// a name that is not the family's, and throws SetupError for one that is but cannot be used.
  std::optional<StepType> (*find)(std::string_view name) = nullptr;
};

constexpr std::array families{
    Family{dma_steps},
    Family{sha_steps},
    Family{compress_steps},
    Family{aes_gcm_steps},
    Family{erasure_steps},
    Family{workload_steps},
    Family{sync_steps},
    Family{remote::packet_steps},
    Family{remote::rdma_steps},
    Family{empty_steps},
    Family{plugin::list_steps, plugin::find_step},
};

std::vector<StepType> list_steps(bool built_in_only) {
  std::vector<StepType> steps;
  for (const Family& family : families) {
    if (built_in_only && family.find != nullptr) continue;
    std::ranges::move(family.list(), std::back_inserter(steps));
  }
  return steps;
}

}  // namespace

std::vector<StepType> built_in_steps() { return list_steps(true); }

std::vector<StepType> all_steps() { return list_steps(false); }

StepType find_step(std::string_view name) {
  for (StepType& step : built_in_steps()) {
    if (plain_name(step.name) == plain_name(name)) return std::move(step);
  }
  for (const Family& family : families) {
    if (family.find == nullptr) continue;
    if (std::optional<StepType> step = family.find(name)) return std::move(*step);
  }
  const std::vector<StepType> steps = all_steps();
  std::vector<std::string_view> names;
  names.reserve(steps.size());
  for (const StepType& step : steps) names.emplace_back(step.name);
  throw SetupError(fmt::format("there is no step {}; {}", detail::quote(name),
                               detail::suggest(without_doca(name), names)));
}

}  // namespace headrace::bench
