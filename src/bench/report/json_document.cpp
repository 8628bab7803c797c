#include "bench/report/json_document.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "bench/report/wording.hpp"
#include "core/arithmetic.hpp"
#include "core/system.hpp"
#include "core/text.hpp"
#include "headrace/core/error.hpp"

namespace headrace::bench::report {
namespace {

constexpr std::size_t most_bytes = 64 * detail::mib;
constexpr std::size_t most_values = 4'000'000;
constexpr std::size_t most_depth = 32;
constexpr std::size_t longest_excerpt = 200;
constexpr std::string_view advice = "name a file as `--json` wrote it";

std::string read_file(const std::string& path, std::string_view name) {
  const detail::Descriptor file{path == "-"
                                    ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)};
  std::string text;
  std::array<char, 64 * detail::kib> block;
  while (file) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) return text;
    if (count < 0 && errno != EINTR) break;
    if (count > 0) text.append(block.data(), count);
    if (text.size() > most_bytes) {
      throw SetupError(fmt::format("cannot read {}: it is over {}; {}, or split the sweep", name,
                                   detail::format_size(most_bytes), advice));
    }
  }
  throw SetupError(fmt::format("cannot read {}: {}; {}", name, detail::error_text(), advice));
}

std::string_view to_string(JsonDocument::Kind kind) {
  static constexpr std::array names{"null", "a boolean", "a number",
                                    "text", "an array",  "an object"};
  return names[static_cast<std::size_t>(kind)];
}

std::string name_place(const std::string& path) {
  return path.empty() ? "the top level" : shorten(path, longest_excerpt);
}

}  // namespace

/// Takes the parser's events. Unlike the library's own tree, it stops at a bound and can say where.
class JsonDocument::Builder {
 public:
  explicit Builder(JsonDocument& document) : document_(document) {}

  bool null() { return add(Kind::null); }
  bool boolean(bool value) { return add(Kind::boolean, value ? 1 : 0, value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return add_number(value); }
  bool number_unsigned(std::uint64_t value) { return add_number(value); }
  bool number_float(double value, const std::string& /*text*/) { return add_number(value); }
  bool string(std::string& text) { return add(Kind::text, 0, std::move(text)); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return null(); }
  bool start_object(std::size_t /*size*/) { return open(Kind::object); }
  bool start_array(std::size_t /*size*/) { return open(Kind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& text) {
    key_ = std::move(text);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) {
    std::string_view words = error.what();
    words.remove_prefix(words.find(' ') + 1);  // The library's name for the error.
    std::uint32_t place = open_.empty() ? 0 : open_.back().index;
    if (key_) {
      null();  // Stands for the value that failed.
      place = last();
    }
    const std::string path = document_.path_between(0, place);
    document_.refuse(fmt::format("{} is not JSON ({})", name_place(path),
                                 shorten(printable(words), longest_excerpt)));
  }

 private:
  struct Container {
    std::uint32_t index = 0;
    std::uint32_t children = 0;
  };

  std::uint32_t last() const { return static_cast<std::uint32_t>(document_.nodes_.size() - 1); }

  template <typename Number>
  bool add_number(Number value) {
    return add(Kind::number, static_cast<double>(value), fmt::to_string(value));
  }

  bool add(Kind kind, double number = 0, std::string text = {}) {
    if (document_.nodes_.size() == most_values) {
      document_.refuse(fmt::format("it has over {} values", most_values));
    }
    Node& node = document_.nodes_.emplace_back(
        Node{.kind = kind, .number = number, .text = std::move(text)});
    node.end = last() + 1;
    if (!open_.empty()) {
      node.parent = open_.back().index;
      node.key = key_ ? std::move(*key_) : fmt::to_string(open_.back().children++);
    }
    key_.reset();
    return true;
  }

  bool open(Kind kind) {
    add(kind);
    if (open_.size() == most_depth) {
      JsonField{document_, last()}.refuse(fmt::format("is nested over {} deep", most_depth));
    }
    open_.push_back({last()});
    return true;
  }

  bool close() {
    document_.nodes_[open_.back().index].end = last() + 1;
    open_.pop_back();
    return true;
  }

  JsonDocument& document_;
  std::vector<Container> open_;
  std::optional<std::string> key_;  ///< Of the value that is due.
};

JsonDocument::JsonDocument(const std::string& path)
    : name_(path == "-" ? "standard input" : detail::quote(printable(path))) {
  const std::string text = read_file(path, name_);
  if (text.empty()) refuse("it is empty");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    refuse("it is UTF-16, and JSON is UTF-8");
  }
  Builder builder{*this};
  nlohmann::json::sax_parse(text, &builder);
}

JsonField JsonDocument::root() const noexcept { return {*this, 0}; }

std::string JsonDocument::path_between(std::uint32_t ancestor, std::uint32_t index) const {
  std::string path;
  for (; index != ancestor; index = nodes_[index].parent) {
    const Node& node = nodes_[index];
    if (nodes_[node.parent].kind == Kind::array) {
      path.insert(0, fmt::format("[{}]", node.key));
    } else {
      path.insert(0, fmt::format("{}{}", node.parent == ancestor ? "" : ".", printable(node.key)));
    }
  }
  return path;
}

void JsonDocument::refuse(std::string_view problem) const {
  throw SetupError(fmt::format("cannot read {}: {}; {}", name_, problem, advice));
}

std::optional<JsonField> JsonField::find(std::string_view key) const {
  require(Kind::object);
  std::optional<JsonField> found;
  for (std::uint32_t child = index_ + 1; child < node().end; child = document_->nodes_[child].end) {
    if (document_->nodes_[child].key != key) continue;
    if (found) found->refuse("is there twice");
    found.emplace(*document_, child);
  }
  return found && found->kind() != Kind::null ? found : std::nullopt;
}

JsonField JsonField::at(std::string_view key) const {
  if (const auto found = find(key)) return *found;
  document_->refuse(fmt::format("{}{}{} is missing or null", document_->path_between(0, index_),
                                index_ == 0 ? "" : ".", key));
}

std::vector<JsonField> JsonField::items(std::size_t least, std::size_t most) const {
  require(Kind::array);
  std::vector<JsonField> found;
  for (std::uint32_t child = index_ + 1; child < node().end; child = document_->nodes_[child].end) {
    found.emplace_back(*document_, child);
  }
  if (found.size() < least || found.size() > most) {
    refuse(
        fmt::format("has {} entries, and must have {}", found.size(),
                    least == most ? fmt::to_string(most) : fmt::format("{} to {}", least, most)));
  }
  return found;
}

std::vector<JsonField> JsonField::leaves() const {
  require(Kind::object);
  std::vector<JsonField> found;
  for (std::uint32_t index = index_ + 1; index < node().end; ++index) {
    const Kind leaf = document_->nodes_[index].kind;
    if (leaf == Kind::boolean || leaf == Kind::number || leaf == Kind::text) {
      found.emplace_back(*document_, index);
    }
  }
  return found;
}

bool JsonField::boolean() const {
  require(Kind::boolean);
  return node().number != 0;
}

double JsonField::number() const {
  require(Kind::number);
  return node().number;
}

std::string JsonField::text() const {
  require(Kind::text);
  return spelling();
}

std::string JsonField::spelling() const { return printable(node().text); }

std::string JsonField::path_from(JsonField ancestor) const {
  return document_->path_between(ancestor.index_, index_);
}

void JsonField::refuse(std::string_view problem) const {
  document_->refuse(fmt::format("{} {}", name_place(document_->path_between(0, index_)), problem));
}

void JsonField::require(Kind wanted) const {
  if (kind() != wanted) {
    refuse(fmt::format("is {}, and must be {}", to_string(kind()), to_string(wanted)));
  }
}

}  // namespace headrace::bench::report
