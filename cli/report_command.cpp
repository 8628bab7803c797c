#include "bench/report/page.hpp"
#include "bench/report/results.hpp"
#include "command.hpp"
#include "core/text.hpp"

namespace headrace::cli {
namespace {

class ReportCommand final : public Command {
 public:
  Usage usage() override {
    const auto add_file = [this](const std::string& text, std::string_view /*name*/) {
      paths_.push_back(text);
    };
    return {"report",
            "Write stored runs as one HTML page, with plots of sweeps and latency",
            {"headrace report sweep.json",
             "headrace report before.json after.json --output change.html"},
            {{"Page",
              {{.name = "FILE",
                .help = "A run, as --json wrote it",
                .set = add_file,
                .required = true,
                .repeats = true},
               {"--output", "FILE", "The page; - for standard output (report.html)",
                store(output_)}}}}};
  }

  jobs::Outcome run(Run& run) override {
    bench::report::add_results(run.envelope, bench::report::write_page(paths_, output_, run.files));
    if (output_ != "-") run.summary = fmt::format("wrote {}\n", detail::quote(output_));
    return {};
  }

 private:
  std::vector<std::string> paths_;
  std::string output_ = "report.html";
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace headrace::cli
