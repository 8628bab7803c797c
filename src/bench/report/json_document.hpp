#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::bench::report {

class JsonField;

/// An untrusted JSON file, bounded in size, depth and number of values.
class JsonDocument {
 public:
  enum class Kind : std::uint8_t { null, boolean, number, text, array, object };

  /// `-` is standard input. Throws SetupError.
  explicit JsonDocument(const std::string& path);

  /// Fields must not outlive their document.
  JsonField root() const noexcept;

 private:
  friend JsonField;
  class Builder;

  /// Nodes are in the file's order, so that nothing recurses.
  struct Node {
    Kind kind = Kind::null;
    std::uint32_t parent = 0;
    std::uint32_t end = 0;  ///< Past its last descendant.
    double number = 0;
    std::string key;  ///< In an array, its index.
    std::string text;
  };

  std::string path_between(std::uint32_t ancestor, std::uint32_t index) const;
  [[noreturn]] void refuse(std::string_view problem) const;

  std::string name_;
  std::deque<Node> nodes_;
};

/// One value. What it is not, when asked, is a SetupError that names the file and the JSON path.
/// All text from it is `printable()`.
class JsonField {
 public:
  using Kind = JsonDocument::Kind;

  JsonField(const JsonDocument& document, std::uint32_t index) noexcept
      : document_(&document), index_(index) {}

  Kind kind() const noexcept { return node().kind; }
  /// A member that is null counts as absent.
  std::optional<JsonField> find(std::string_view key) const;
  JsonField at(std::string_view key) const;
  std::vector<JsonField> items(std::size_t least, std::size_t most) const;
  /// The booleans, numbers and texts in an object, at any depth.
  std::vector<JsonField> leaves() const;

  bool boolean() const;
  double number() const;
  std::string text() const;
  /// A leaf as text, with equal numbers spelt alike.
  std::string spelling() const;

  /// Such as "repeats[2].gbps".
  std::string path_from(JsonField ancestor) const;
  /// `problem` follows the path, as in "is below 0".
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  const JsonDocument::Node& node() const noexcept { return document_->nodes_[index_]; }
  void require(Kind wanted) const;

  const JsonDocument* document_;
  std::uint32_t index_;
};

}  // namespace headrace::bench::report
