#include "bench/report/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "bench/report/wording.hpp"

namespace headrace::bench::report {
namespace {

// In the units of the view box, which is about as wide as a phone.
constexpr double width = 420;
constexpr double left = 70;
constexpr double right = width - 26;
constexpr double top = 18;
constexpr double bottom = 238;
constexpr double axis_height = 42;
constexpr double letter_width = 7;
constexpr double row_height = 19;
constexpr std::size_t longest_title = 56;
constexpr std::size_t longest_bar_name = 14;
constexpr std::size_t histogram_bins = 60;

constexpr std::array<std::string_view, most_lines> shapes{
    "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "m-3.5-3.5h7v7h-7z",
    "m0-5l4.5 8h-9z",
    "m0-5l5 5l-5 5l-5-5z",
    "m0 5l4.5-8h-9z",
    "m-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
    "m-5 0l8 4.5v-9z",
    "m5 0l-8 4.5v-9z"};

std::string path(std::string_view style, std::string_view data, std::string_view tip = {}) {
  if (tip.empty()) return fmt::format(R"(<path class="{}" d="{}"/>)", style, data);
  return fmt::format(R"(<path class="{}" d="{}"><title>{}</title></path>)", style, data,
                     escape_html(tip));
}

std::string text(std::string_view style, double x, double y, std::string_view words) {
  return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", style, x, y,
                     escape_html(words));
}

std::string rule(std::string_view style, double x1, double y1, double x2, double y2) {
  return path(style, fmt::format("M{:.1f} {:.1f}L{:.1f} {:.1f}", x1, y1, x2, y2));
}

std::string box(double x1, double y1, double x2, double y2) {
  return fmt::format("M{0:.1f} {1:.1f}H{2:.1f}V{3:.1f}H{0:.1f}z", x1, y1, x2, y2);
}

std::string_view remark(Check check) {
  if (check == Check::verified) return "";
  return check == Check::wrong ? " WRONG" : " unchecked";
}

std::string_view fill(Check check) { return check == Check::verified ? "solid" : "hollow"; }

std::string draw_mark(std::size_t line, double x, double y, Check check,
                      std::string_view tip = {}) {
  std::string svg = path(fill(check), fmt::format("M{:.1f} {:.1f}{}", x, y, shapes[line]), tip);
  if (check == Check::wrong) {
    svg += path("cross", fmt::format("M{:.1f} {:.1f}m-7-7l14 14m0-14l-14 14", x, y));
  }
  return svg;
}

std::string title_of(const Axis& axis) {
  return shorten(axis.title, longest_title) + (axis.logarithmic ? ", log scale" : "");
}

double width_of(std::string_view words) {
  return letter_width * static_cast<double>(length(words));
}

/// Ticks are thinned evenly, and then wherever a label would still touch the one before.
std::string draw_x_axis(const Axis& axis, const Scale& scale, double from, double to) {
  const std::vector<double>& ticks = axis.ticks;
  double widest = 0;
  for (const double tick : ticks) widest = std::max(widest, width_of(axis.format(tick)));
  const double first = scale(ticks.front());
  const double last = scale(ticks.back());
  const auto stride = 1 + static_cast<std::size_t>(widest * static_cast<double>(ticks.size() - 1) /
                                                   std::max(last - first, 1.0));
  std::string svg;
  double taken = std::numeric_limits<double>::lowest();
  for (std::size_t index = 0; index < ticks.size(); index += stride) {
    const std::string words = axis.format(ticks[index]);
    const double x = scale(ticks[index]);
    if (x - width_of(words) / 2 < taken) continue;
    taken = x + width_of(words) / 2 + 4;
    svg += rule("grid", x, from, x, to + 4) + text("middle", x, to + 17, words);
  }
  return svg + text("middle", (first + last) / 2, to + 36, title_of(axis));
}

std::string draw_y_axis(const Axis& axis, const Scale& scale) {
  std::string svg;
  for (const double tick : axis.ticks) {
    svg += rule("grid", left - 4, scale(tick), right, scale(tick)) +
           text("end", left - 7, scale(tick) + 4, axis.format(tick));
  }
  return svg + fmt::format(R"svg(<g transform="rotate(-90)">{}</g>)svg",
                           text("middle", -(top + bottom) / 2, 11, title_of(axis)));
}

std::string figure(const std::string& title, double height, std::string_view svg,
                   std::string_view legend = {}) {
  return fmt::format(R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 {1} {2}" role="img" )"
                     R"(aria-label="{0}">{3}</svg>{4}</figure>)"
                     "\n",
                     escape_html(title), width, height, svg, legend);
}

std::string legend_entry(std::string_view style, std::string_view svg, std::string_view name) {
  return fmt::format(
      R"(<li><svg class="{}" viewBox="0 0 40 16" aria-hidden="true">{}</svg><span>{}</span></li>)",
      style, svg, escape_html(name));
}

std::string draw_legend(std::span<const Line> lines) {
  std::string entries;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    entries += legend_entry(fmt::format("s{}", index),
                            rule("line", 0, 8, 40, 8) + draw_mark(index, 20, 8, Check::verified),
                            lines[index].name);
  }
  for (const Check check : {Check::unchecked, Check::wrong}) {
    const auto has_it = [&](const Line& line) {
      return std::ranges::count(line.marks, check, &Mark::check) > 0;
    };
    if (std::ranges::none_of(lines, has_it)) continue;
    entries += legend_entry("key", draw_mark(0, 20, 8, check),
                            check == Check::wrong ? "crossed: WRONG output" : "hollow: unchecked");
  }
  return fmt::format(R"(<ul class="legend">{}</ul>)", entries);
}

/// The share of jobs, in percent, in bins of equal width on a logarithmic axis. The stored buckets
/// differ in width, so their counts would not compare.
std::array<double, histogram_bins> rebin(std::span<const Latency::Bucket> buckets, const Scale& x) {
  const auto place = [&](double nanoseconds) {
    return std::clamp((x(nanoseconds) - left) / (right - left), 0.0, 1 - 1e-9) * histogram_bins;
  };
  double total = 0;
  for (const Latency::Bucket& bucket : buckets) total += bucket.count;
  std::array<double, histogram_bins> shares{};
  for (const Latency::Bucket& bucket : buckets) {
    const double from = place(bucket.low_ns);
    const double to = place(bucket.high_ns);
    for (auto bin = static_cast<std::size_t>(from); bin <= static_cast<std::size_t>(to); ++bin) {
      const auto edge = static_cast<double>(bin);
      const double overlap = std::min(to, edge + 1) - std::max(from, edge);
      shares[bin] += 100 * bucket.count / total * (to > from ? overlap / (to - from) : 1);
    }
  }
  return shares;
}

}  // namespace

std::string draw_lines(const std::string& title, const Axis& x, const Axis& y,
                       std::span<const Line> lines) {
  const Scale across{x, left + 10, right};
  const Scale up{y, bottom, top};
  std::string svg = draw_x_axis(x, across, top, bottom) + draw_y_axis(y, up);
  for (std::size_t index = 0; index < lines.size(); ++index) {
    std::string course;
    std::string marks;
    for (const auto& [at, shown, check] : lines[index].marks) {
      course +=
          fmt::format("{}{:.1f} {:.1f}", course.empty() ? 'M' : 'L', across(at), up(shown.value));
      if (shown.low < shown.high) {
        marks += path("spread", fmt::format("M{:.1f} {:.1f}m-4 0h8m-4 0V{:.1f}m-4 0h8", across(at),
                                            up(shown.low), up(shown.high)));
      }
      marks += draw_mark(index, across(at), up(shown.value), check,
                         fmt::format("{}: {}{}", x.format(at),
                                     format_value(shown.measure, shown.value), remark(check)));
    }
    svg += fmt::format(R"(<g class="s{}">{}{}</g>)", index, path("line", course), marks);
  }
  return figure(title, bottom + axis_height, svg, draw_legend(lines));
}

std::string draw_bars(const std::string& title, const Axis& axis,
                      std::span<const BarGroup> groups) {
  std::size_t name_length = 0;
  std::size_t value_length = 0;
  const auto value_of = [](const Bar& bar) {
    return fmt::format("{}{}", format_with_loss(bar.figure, bar.lost), remark(bar.check));
  };
  for (const BarGroup& group : groups) {
    for (const Bar& bar : group.bars) {
      name_length = std::clamp(length(bar.name), name_length, longest_bar_name);
      value_length = std::max(value_length, length(value_of(bar)));
    }
  }
  const double start = 16 + letter_width * static_cast<double>(name_length);
  const Scale across{axis, start, width - 10 - letter_width * static_cast<double>(value_length)};
  std::string svg;
  double y = 0;
  for (const BarGroup& group : groups) {
    svg += text("group", 0, y + row_height - 2, shorten(group.name, longest_title));
    y += row_height + 4;
    for (const Bar& bar : group.bars) {
      const Figure& shown = bar.figure;
      svg += fmt::format(R"(<g class="s{}">{}</g>)", bar.colour % most_lines,
                         path(fill(bar.check), box(start, y + 2, across(shown.value), y + 15),
                              fmt::format("{}, {}: {}", group.name, bar.name, value_of(bar))));
      if (shown.low < shown.high) {
        svg += path("spread", fmt::format("M{:.1f} {:.1f}m0-4v8m0-4H{:.1f}m0-4v8",
                                          across(shown.low), y + 8.5, across(shown.high)));
      }
      svg += text("end", start - 6, y + 13, shorten(bar.name, longest_bar_name)) +
             text(bar.check == Check::wrong ? "end wrong" : "end", width, y + 13, value_of(bar));
      y += row_height;
    }
  }
  return figure(title, y + axis_height, draw_x_axis(axis, across, row_height + 2, y) + svg);
}

std::string draw_histogram(const std::string& title, const Latency& latency, Check check) {
  std::vector<Latency::Bucket> buckets = latency.histogram;
  for (Latency::Bucket& bucket : buckets) {
    // A wide bucket may reach far past the fastest job, or the slowest.
    bucket.low_ns = std::max({bucket.low_ns, latency.percentiles_ns.front(), 1.0});
    bucket.high_ns =
        std::max(std::min(bucket.high_ns, latency.percentiles_ns.back()), bucket.low_ns + 1);
  }
  const Axis x{"latency", format_nanoseconds, true,
               logarithmic_ticks(std::ranges::min(buckets, {}, &Latency::Bucket::low_ns).low_ns,
                                 std::ranges::max(buckets, {}, &Latency::Bucket::high_ns).high_ns)};
  const Scale across{x, left, right};
  const auto shares = rebin(buckets, across);
  constexpr double least_share = 1e-6;
  double low = 100;
  for (const double share : shares) {
    if (share > 0) low = std::clamp(share, least_share, low);
  }
  const Axis y{"jobs in the bin (%)", format_number, true,
               logarithmic_ticks(low / 2, std::min(std::ranges::max(shares), 100.0))};
  const Scale up{y, bottom, top};

  std::string bins;
  constexpr double bin_width = (right - left) / histogram_bins;
  for (std::size_t bin = 0; bin < histogram_bins; ++bin) {
    if (shares[bin] <= 0) continue;
    const double edge = left + bin_width * static_cast<double>(bin);
    bins += box(edge + 1, up(std::max(shares[bin], least_share)), edge + bin_width - 1, bottom);
  }
  std::string svg = draw_x_axis(x, across, top, bottom) + draw_y_axis(y, up) +
                    fmt::format(R"(<g class="s0">{}</g>)", path(fill(check), bins));
  // The labels face away from each other, so that they never overlap.
  for (const auto& [name, style] : {std::pair{"median", "end"}, std::pair{"p99", "start"}}) {
    const auto index = std::ranges::find(percentile_names, name) - percentile_names.begin();
    const double at =
        across(std::clamp(latency.percentiles_ns[index], x.ticks.front(), x.ticks.back()));
    svg += rule("guide", at, top - 4, at, bottom) + text(style, at, top - 7, name);
  }
  return figure(fmt::format("{}{}{}", title, check == Check::verified ? "" : ":", remark(check)),
                bottom + axis_height, svg);
}

}  // namespace headrace::bench::report
