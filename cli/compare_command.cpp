#include "bench/report/compare.hpp"
#include "bench/report/results.hpp"
#include "command.hpp"
#include "jobs/values.hpp"

namespace headrace::cli {
namespace {

namespace report = bench::report;

class CompareCommand final : public Command {
 public:
  Usage usage() override {
    const auto ignore = [this](const std::string& text, std::string_view /*name*/) {
      options_.ignored.push_back(text);
    };
    return {"compare",
            "Say whether one stored run is faster or slower than another, or that it is unclear",
            {"headrace compare before.json after.json",
             "headrace compare main.json change.json --fail-on-slower --tolerance 0.03"},
            {{"Runs",
              {{"A", "", "The baseline, as --json wrote it", store(a_), true},
               {"B", "", "The run to judge", store(b_), true},
               {.name = "--ignore",
                .value = "NAME",
                .help = "A parameter in which partners may differ; may be repeated",
                .set = ignore,
                .repeats = true}}},
             {"Verdict",
              {{"--confidence", "FRACTION", "Of each interval (0.95)",
                store(options_.confidence, report::parse_confidence)},
               {"--tolerance", "FRACTION", "A change of speed that does not count (0)",
                store(options_.tolerance, jobs::parse_fraction)},
               {"--fail-on-slower", "", "Exit with 3 if B is slower at any point, wrong or failed",
                switch_on(options_.fail_on_slower)}}}}};
  }

  jobs::Outcome run(Run& run) override {
    run.files.read("A", a_);
    run.files.read("B", b_);
    const report::StoredRun a = report::read_stored_run(a_);
    const report::StoredRun b = report::read_stored_run(b_);
    const report::Comparison comparison = report::compare(a, b, options_);
    run.console.warn(comparison.warnings);
    report::add_results(run.envelope, comparison);
    run.summary = report::format_comparison(comparison);
    return comparison.outcome;
  }

 private:
  std::string a_;
  std::string b_;
  report::CompareOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace headrace::cli
