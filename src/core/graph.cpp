#include "headrace/core/graph.hpp"

#include <fmt/format.h>

#include <utility>

namespace headrace {

std::size_t Graph::index_of(Node node) const {
  const auto index = static_cast<std::size_t>(node);
  if (index >= steps_.size()) {
    throw SetupError(fmt::format("the graph has no node {}; use one that it gave you", index));
  }
  return index;
}

Graph::Node Graph::add_task(std::initializer_list<Node> after) {
  for (const Node earlier : after) index_of(earlier);
  const Node node{steps_.size()};
  steps_.emplace_back();
  for (const Node earlier : after) add_dependency(node, earlier);
  return node;
}

Graph::Node Graph::add_callback(std::function<Status(GraphRun&)> callback,
                                std::initializer_list<Node> after) {
  if (!callback) throw SetupError("cannot add an empty callback to a graph; give it a function");
  const Node node = add_task(after);
  steps_.back().callback = std::move(callback);
  return node;
}

void Graph::add_dependency(Node node, Node earlier) {
  const std::size_t to = index_of(node);
  const std::size_t from = index_of(earlier);
  if (leads_to(to, from)) {
    throw SetupError(fmt::format(
        "cannot make node {} wait for node {}: that closes a cycle; to repeat work, submit the "
        "run again",
        to, from));
  }
  steps_[from].successors.push_back(to);
  ++steps_[to].predecessors;
}

bool Graph::leads_to(std::size_t from, std::size_t to) const {
  if (steps_[from].successors.empty()) return from == to;
  std::vector<bool> seen(steps_.size());
  for (std::vector<std::size_t> open{from}; !open.empty();) {
    const std::size_t at = open.back();
    open.pop_back();
    if (at == to) return true;
    for (const std::size_t next : steps_[at].successors) {
      if (!seen[next]) open.push_back(next);
      seen[next] = true;
    }
  }
  return false;
}

}  // namespace headrace
