#include "headrace/compute/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compute/access.hpp"
#include "compute/warm_up.hpp"
#include "core/arithmetic.hpp"

namespace headrace {

std::string_view to_string(Workload workload) noexcept {
  switch (workload) {
      // clang-format off
    case Workload::none: return "none";
    case Workload::fft: return "fft";
    case Workload::gemm: return "gemm";
    case Workload::gemm_fp16: return "gemm_fp16";
      // clang-format on
  }
  return "unknown";
}

namespace compute {
namespace {

constexpr std::size_t max_samples = std::size_t{1} << 30;
constexpr std::size_t weight_count = gemm_size * gemm_size;
constexpr float largest_fp16 = 65504;

[[noreturn]] void refuse(const PlanConfig& config, std::string_view problem) {
  throw SetupError(
      fmt::format("cannot plan the workload {}: {}", to_string(config.workload), problem));
}

void check_weights(const PlanConfig& config) {
  if (config.workload == Workload::fft) {
    refuse(config, "it takes no weights; leave them out, or choose gemm or gemm_fp16");
  }
  if (config.weights.size() != weight_count) {
    refuse(config, fmt::format("there are {0} weights; give a matrix of {1} x {1}",
                               config.weights.size(), gemm_size));
  }
  const auto bad =
      std::ranges::find_if_not(config.weights, [](float w) { return std::isfinite(w); });
  if (bad != config.weights.end()) {
    const auto index = static_cast<std::size_t>(bad - config.weights.begin());
    refuse(config, fmt::format("the weight in row {}, column {} is {}; give finite weights",
                               index / gemm_size, index % gemm_size, *bad));
  }
}

void check(const PlanConfig& config) {
  if (config.workload == Workload::none || config.workload > Workload::gemm_fp16) {
    refuse(config, "it computes nothing; choose fft, gemm or gemm_fp16");
  }
  if (static_cast<std::size_t>(config.sample_type) >= sample_types().size()) {
    refuse(config, "the sample type is unknown; choose one of SampleType's");
  }
  if (config.sample_type == SampleType::raw) {
    refuse(config, "raw payloads are not numbers; say what type the samples have, such as i16be");
  }
  if (config.samples == 0 || config.samples > max_samples) {
    refuse(config,
           fmt::format("the input has {} samples; give it 1 to {}", config.samples, max_samples));
  }
  if (config.workload == Workload::fft &&
      (config.fft_length < 2 || config.fft_length > max_fft_length)) {
    refuse(config,
           fmt::format("the fft length is {}; choose 2 to {}", config.fft_length, max_fft_length));
  }
  if (!config.weights.empty()) check_weights(config);
}

PlanShape shape_of(const PlanConfig& config) {
  const SampleInfo info = describe(config.sample_type);
  const bool fft = config.workload == Workload::fft;
  PlanShape shape{
      .workload = config.workload,
      .complex_input = info.complex,
      .input_floats = config.samples * info.components(),
      .row_floats = fft ? config.fft_length * info.components() : gemm_size,
  };
  const std::size_t samples_per_call = config.samples_per_call == 0
                                           ? config.samples
                                           : std::min(config.samples_per_call, config.samples);
  shape.rows_per_call =
      std::max<std::size_t>(1, samples_per_call * info.components() / shape.row_floats);
  const std::size_t bins = info.complex ? config.fft_length : config.fft_length / 2 + 1;
  shape.result = {.rows = detail::divide_up(shape.input_floats, shape.row_floats),
                  .columns = fft ? bins : gemm_size,
                  .complex = fft};
  return shape;
}

/// The power of two that brings every value of the type to 2^15 or less.
int sample_exponent(SampleType type) noexcept {
  switch (type) {
    case SampleType::u16be:
    case SampleType::u16le:
      return 15 - 16;
    case SampleType::i24be:
      return 15 - 23;
    case SampleType::u32le:
      return 15 - 32;
    default:
      return 0;
  }
}

void scale_for_fp16(const PlanConfig& config, std::span<const float> weights, PlanShape& shape) {
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::abs(weight));

  // Each scale, their product and its inverse must be normal floats.
  constexpr int widest = 126;
  const int for_samples = sample_exponent(config.sample_type);
  const int wanted = largest == 0 ? 0 : 14 - std::ilogb(largest);
  shape.sample_scale = std::ldexp(1.0F, for_samples);
  shape.weight_scale = std::ldexp(1.0F, std::clamp(wanted, -widest - for_samples, widest));
  if (largest * shape.weight_scale > largest_fp16) {
    refuse(config, fmt::format("a weight of {} times {} samples overflows float32; scale the "
                               "weights down",
                               largest, describe(config.sample_type).name));
  }
}

}  // namespace

std::vector<float> default_weights() {
  std::vector<float> weights(weight_count);
  for (std::size_t index = 0; index < weights.size(); ++index) {
    // 24 bits, which a float holds exactly, spread over [-1/32, 1/32).
    weights[index] = (static_cast<float>(detail::splitmix64(0, index) >> 40) - 0x1p23F) * 0x1p-28F;
  }
  return weights;
}

Plan::Plan(Context& context, const PlanConfig& config) {
  check(config);
  const bool seeded = config.workload != Workload::fft && config.weights.empty();
  const std::vector<float> defaults = seeded ? default_weights() : std::vector<float>{};
  const std::span<const float> weights = seeded ? std::span{defaults} : config.weights;

  PlanShape shape = shape_of(config);
  if (config.workload == Workload::gemm_fp16) scale_for_fp16(config, weights, shape);
  backend_ = backend_of(context).plan(shape, weights);
  check_plan(context, *this, config.sample_type, weights);
}

Plan::Plan(Plan&& other) noexcept = default;
Plan& Plan::operator=(Plan&& other) noexcept = default;
Plan::~Plan() = default;

std::size_t Plan::input_bytes() const noexcept {
  return backend_ ? backend_->shape().input_floats * sizeof(float) : 0;
}

ResultShape Plan::result_shape() const noexcept {
  return backend_ ? backend_->shape().result : ResultShape{};
}

}  // namespace compute
}  // namespace headrace
