// What the command line cannot show: steps that misbehave, sources, and the checks themselves.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "bench/histogram.hpp"
#include "bench/measure.hpp"
#include "bench/registry.hpp"
#include "bench/steps/row_checks.hpp"
#include "bench/sweep.hpp"
#include "core/arithmetic.hpp"

namespace headrace::bench {
namespace {

class Silence final : public jobs::Messages {
  void note(std::string_view /*text*/) override {}
  void show_warning(std::string_view /*text*/) override {}
};

Result run(const std::vector<StepType>& steps, Options options) {
  options.job_bytes = 64;
  const Pipeline pipeline{Sweep{options, steps}.point(0), steps};
  Silence messages;
  return measure(pipeline, false, messages);
}

/// What a scripted step does, and what it saw.
struct Script {
  bool works_after_warm_up = true;
  std::uint64_t packets = UINT64_MAX;  ///< A source's.
  std::size_t most_in_flight = 0;
  RunCounts counts;
};

/// As a task it copies, and as a source it makes packets of 1 to 8 bytes, one to a call.
class ScriptedStage final : public Stage {
 public:
  explicit ScriptedStage(Script& script) : script_(script) {}

  void start(std::span<Job> jobs) override {
    in_flight_ += jobs.size();
    script_.most_in_flight = std::max(script_.most_in_flight, in_flight_);
  }
  std::size_t finish(std::span<Job> jobs) override {
    if (exhausted()) return 0;
    Job& job = jobs.front();
    if (job.input.empty()) {
      job.output = job.room.slice(0, 1 + finished_ % 8);
      std::fill_n(job.output.data(), job.output.size_bytes(), static_cast<std::byte>(finished_));
    } else {
      job.output = job.room;
      if (works_) job.room.write({job.input.data(), job.input.size_bytes()});
    }
    ++finished_;
    --in_flight_;
    return 1;
  }
  void warmed_up() override { works_ = script_.works_after_warm_up; }
  bool exhausted() const noexcept override { return finished_ == script_.packets; }

 private:
  Script& script_;
  bool works_ = true;
  std::uint64_t finished_ = 0;
  std::size_t in_flight_ = 0;
};

class ScriptedStep final : public Step {
 public:
  explicit ScriptedStep(Script& script) : script_(script) {}

  std::size_t room_bytes(std::size_t input_bytes) const override { return input_bytes; }
  std::unique_ptr<Stage> open(const StageSetup& /*setup*/) override {
    return std::make_unique<ScriptedStage>(script_);
  }
  std::optional<bool> check(std::size_t /*job*/, ByteView input, ByteView output) const override {
    return input.empty() ? std::nullopt : std::optional{std::ranges::equal(input, output)};
  }
  void after_run(RunCounts& counts, Findings& /*findings*/) override { script_.counts = counts; }

 private:
  Script& script_;
};

StepType scripted(Role role, Script& script) {
  return {.name = "scripted", .role = role, .make = [&script](const Point& /*point*/) {
            return std::make_unique<ScriptedStep>(script);
          }};
}

TEST(Harness, OutputsOfTheWarmUpDoNotPassForThoseOfTheRun) {
  for (const bool works : {true, false}) {
    Script script{.works_after_warm_up = works};
    const Result result =
        run({scripted(Role::task, script)}, {.job_count = 8, .limits = {.jobs = 50}});
    EXPECT_EQ(result.findings.verified, works);
  }
}

TEST(Harness, TheModeAndThePoolsBoundWhatIsInFlight) {
  const auto most_in_flight = [](Mode mode, std::optional<std::size_t> jobs, std::size_t tasks) {
    Script script;
    run({scripted(Role::task, script)}, {.mode = mode,
                                         .job_count = jobs,
                                         .task_pool_size = tasks,
                                         .limits = {.jobs = 1000},
                                         .warm_up_jobs = 0});
    return script.most_in_flight;
  };
  EXPECT_EQ(most_in_flight(Mode::throughput, {}, 300), 128U);
  EXPECT_EQ(most_in_flight(Mode::throughput, 20, 7), 7U);
  EXPECT_EQ(most_in_flight(Mode::max_bandwidth, {}, 300), 300U);
  EXPECT_EQ(most_in_flight(Mode::bulk_latency, 20, 300), 20U);
  EXPECT_EQ(most_in_flight(Mode::precision_latency, 20, 300), 1U);
}

TEST(Harness, ASourceGivesTheSizesAndEndsTheRun) {
  Script script{.packets = 16 + 800};
  const Result result =
      run({scripted(Role::source, script), find_step("dma"), find_step("sha")},
          {.job_count = 5, .limits = {.duration = std::chrono::hours{1}}, .warm_up_jobs = 16});
  EXPECT_EQ(script.counts.warm_up.jobs, 16U);
  EXPECT_EQ(script.counts.warm_up.bytes, 2U * 36);
  EXPECT_EQ(result.total().jobs, 800U);
  EXPECT_EQ(result.total().bytes, 100U * 36);
  EXPECT_EQ(result.total().output_bytes, 800U * 32);
  EXPECT_EQ(result.findings.verified, true);
}

TEST(Harness, ARunWithNoJobsIsAFailure) {
  Script script{.packets = 3};
  EXPECT_THROW(run({scripted(Role::source, script)}, {}), Error);
}

TEST(Histogram, PercentilesAreThoseOfTheSortedTimes) {
  std::vector<std::uint64_t> times;
  Histogram histogram{std::nullopt};
  Histogram other_thread{std::nullopt};
  for (std::uint64_t index = 0; index < 100'000; ++index) {
    times.push_back(detail::splitmix64(1, index) >> (28 + index % 32));
    (index % 3 == 0 ? histogram : other_thread).add(times.back());
  }
  histogram.add(other_thread);
  std::ranges::sort(times);
  for (const std::size_t rank : {1'000, 10'000, 50'000, 90'000, 99'000, 99'900, 100'000}) {
    const auto exact = static_cast<double>(times[rank - 1]);
    EXPECT_NEAR(histogram.percentile(static_cast<double>(rank) / 1000), exact, exact * 0.004);
  }
  for (const auto& [low, high, count] : histogram.summary(0).histogram) {
    EXPECT_EQ(std::ranges::lower_bound(times, high) - std::ranges::lower_bound(times, low),
              static_cast<std::ptrdiff_t>(count));
  }
}

TEST(Histogram, ARangeHasABucketOnEitherSide) {
  Histogram histogram{BucketRange{1000, 10}};
  for (const std::uint64_t time : {7, 999, 1000, 1009, 1010, 1999, 2000, 5000}) histogram.add(time);
  std::vector<std::vector<std::uint64_t>> buckets;
  for (const auto& [low, high, count] : histogram.summary(0).histogram) {
    buckets.push_back({low, high, count});
  }
  const std::vector<std::vector<std::uint64_t>> expected{
      {7, 1000, 2}, {1000, 1010, 2}, {1010, 1020, 1}, {1990, 2000, 1}, {2000, 5001, 2}};
  EXPECT_EQ(buckets, expected);
}

std::vector<float> seeded_floats(std::size_t count) {
  std::vector<float> floats(count);
  for (std::size_t index = 0; index < count; ++index) {
    floats[index] = static_cast<float>(detail::splitmix64(count, index) >> 40) * 0x1p-23F - 1;
  }
  return floats;
}

template <typename Check>
void expect_every_element_counts(const Check& check, std::vector<float> input,
                                 std::vector<float> output, float error) {
  EXPECT_EQ(check.holds(input, output), true);
  for (float& element : output) {
    const float right = std::exchange(element, element + error);
    ASSERT_EQ(check.holds(input, output), false);
    element = right;
  }
  output.back() = std::numeric_limits<float>::quiet_NaN();
  EXPECT_EQ(check.holds(input, output), false);
  input.front() = std::numeric_limits<float>::infinity();
  EXPECT_EQ(check.holds(input, output), std::nullopt);
}

TEST(RowChecks, TheFftCheckAgreesWithADirectDft) {
  for (const std::size_t length : {2, 3, 100, 256}) {
    const std::vector<float> input = seeded_floats(2 * (length - 1));
    std::vector<float> output;
    for (std::size_t bin = 0; bin < length; ++bin) {
      std::complex<double> sum;
      for (std::size_t at = 0; at < length - 1; ++at) {
        const double turns = static_cast<double>(bin * at) / static_cast<double>(length);
        sum += std::complex<double>{input[2 * at], input[2 * at + 1]} *
               std::polar(1.0, -2 * std::numbers::pi * turns);
      }
      output.push_back(static_cast<float>(sum.real()));
      output.push_back(static_cast<float>(sum.imag()));
    }
    expect_every_element_counts(FftCheck{length}, input, output, 0.01F);
  }
}

TEST(RowChecks, TheGemmCheckAgreesWithAPlainProduct) {
  constexpr std::size_t size = 1024;
  const std::vector<float> weights = seeded_floats(size * size);
  const std::vector<float> input = seeded_floats(size - 5);
  const auto rounded = [](float value) {
    int exponent = 0;
    const float significand = std::nearbyint(std::frexp(value, &exponent) * 2048);
    return std::ldexp(significand / 2048, exponent);
  };
  std::vector<float> output(size);
  std::vector<float> of_fp16(size);
  for (std::size_t at = 0; at < input.size() * size; ++at) {
    output[at % size] += input[at / size] * weights[at];
    of_fp16[at % size] += rounded(input[at / size]) * rounded(weights[at]);
  }
  expect_every_element_counts(GemmCheck{weights, false}, input, output, 0.03F);
  expect_every_element_counts(GemmCheck{weights, true}, input, of_fp16, 0.1F);
}

}  // namespace
}  // namespace headrace::bench
