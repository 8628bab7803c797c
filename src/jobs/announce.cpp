#include "jobs/announce.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace headrace::jobs {

void announce(std::string_view sources, Messages& messages) {
  constexpr std::string_view joint = " and ";
  constexpr std::string_view connects = "?connect=on";
  std::vector<std::string_view> listening;
  for (std::size_t start = 0, end = 0; start < sources.size(); start = end + joint.size()) {
    end = std::min(sources.find(joint, start), sources.size());
    const std::string_view source = sources.substr(start, end - start);
    if (source.ends_with(connects)) {
      messages.note(
          fmt::format("connected to {}", source.substr(0, source.size() - connects.size())));
    } else {
      listening.push_back(source);
    }
  }
  if (!listening.empty())
    messages.note(fmt::format("listening on {}", fmt::join(listening, joint)));
}

}  // namespace headrace::jobs
