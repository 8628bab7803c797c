#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "bench/report/compare.hpp"
#include "bench/report/wording.hpp"

namespace headrace::bench::report {
namespace {

constexpr std::size_t widest_column = 72;  // A longer cell pushes the rest of its own row along.

using Row = std::array<std::string, 6>;

std::string describe(char side, const StoredRun& run) {
  const auto name = run.device.find("name");
  const auto model = run.device.find("model");
  std::string text = fmt::format("{}  {}: {} {}", side, run.file, run.tool, run.version);
  if (name != run.device.end()) text += " on " + name->second.text;
  if (model != run.device.end()) text += fmt::format(" ({})", model->second.text);
  return fmt::format("{}\n   {}\n", text, format_command(run));
}

std::string format_ratio(double ratio) {
  return ratio >= 0.01 && ratio < 1000 ? fmt::format("{:.3f}", ratio)
                                       : fmt::format("{:.3g}", ratio);
}

std::string format_side(const Pair::Side& side) {
  return format_with_loss(*side.figure, side.point->lost);
}

std::string format_verdict(const Pair& pair) {
  const auto sides_that_are = [&](Check check) {
    if (pair.a.point->check != check) return "B";
    return pair.b.point->check == check ? "A and B" : "A";
  };
  switch (pair.doubt) {
    case Doubt::tolerance:
      return "unclear: may be within the tolerance";
    case Doubt::one_repeat:
      return "unclear: one repeat";
    case Doubt::zero:
      return "unclear: a repeat measured 0";
    case Doubt::unchecked:
      return fmt::format("unclear: {} not verified", sides_that_are(Check::unchecked));
    case Doubt::wrong:
      return fmt::format("unclear: WRONG output in {}", sides_that_are(Check::wrong));
    default:
      return std::string{to_string(pair.verdict)};
  }
}

std::string format_table(const Comparison& comparison) {
  std::vector<Row> rows{{"point", "A", "B", "B's speed",
                         fmt::format("{:g}% interval", comparison.options.confidence * 100),
                         "B is"}};
  for (const Pair& pair : comparison.pairs) {
    rows.push_back({label(*pair.a.point, comparison.a.varied), format_side(pair.a),
                    format_side(pair.b), pair.speedup ? format_ratio(*pair.speedup) + "x" : "-",
                    pair.interval ? fmt::format("{} to {}", format_ratio(pair.interval->low),
                                                format_ratio(pair.interval->high))
                                  : "-",
                    format_verdict(pair)});
  }
  std::array<std::size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::clamp(length(row[column]), widths[column], widest_column);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}", row.front(), widths.front());
    for (std::size_t column = 1; column + 1 < row.size(); ++column) {
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text += fmt::format("  {}\n", row.back());
  }
  return text;
}

std::string format_notes(const Comparison& comparison) {
  std::string text;
  std::set<std::string_view> said;
  for (const Pair& pair : comparison.pairs) {
    for (const std::string& difference : pair.differences) {
      if (said.insert(difference).second) text += fmt::format("differs: {}\n", difference);
    }
  }
  for (const Point* point : comparison.only_in_a) {
    text += fmt::format("only in A: {}\n", label(*point, comparison.a.varied));
  }
  for (const Point* point : comparison.only_in_b) {
    text += fmt::format("only in B: {}\n", label(*point, comparison.b.varied));
  }
  if (std::ranges::count(comparison.pairs, Doubt::one_repeat, &Pair::doubt) > 0) {
    text += "One repeat shows no noise. For a verdict, measure both sides with ";
    text += comparison.a.tool == "headrace flow-perf" ? "`--num-iterations 5` or more.\n"
                                                      : "`headrace bench --repeats 5` or more.\n";
  }
  return text;
}

}  // namespace

std::string format_comparison(const Comparison& comparison) {
  std::string text = describe('A', comparison.a) + describe('B', comparison.b) + '\n';
  if (!comparison.pairs.empty()) text += format_table(comparison) + '\n';
  return text + format_notes(comparison) +
         fmt::format("{} faster, {} slower, {} unclear, {} without a partner\n",
                     comparison.count(Verdict::faster), comparison.count(Verdict::slower),
                     comparison.count(Verdict::unclear),
                     comparison.only_in_a.size() + comparison.only_in_b.size());
}

}  // namespace headrace::bench::report
