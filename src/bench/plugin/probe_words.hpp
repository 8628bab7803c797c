#pragma once

#include <charconv>
#include <chrono>
#include <string>
#include <type_traits>
#include <vector>

#include "bench/plugin/ring.hpp"
#include "bench/plugin/settings.hpp"
#include "bench/plugin/table.hpp"

// What the probe and its parent say to each other: lists of words, as arguments one way and as
// records the other. A record's first word is its kind.
namespace headrace::bench::plugin {

using Words = std::vector<std::string>;

inline constexpr int probe_descriptor = 3;
inline constexpr char word_end = '\0';
inline constexpr char record_end = '\n';

/// The child is about to do `what`, which should take no longer than `limit`.
struct Phase {
  Layer layer = Layer::load;
  std::string what;
  std::chrono::milliseconds limit{0};
};

// One list of fields serves both directions.
void fields(auto& visit, Phase& phase) { visit(phase.layer, phase.what, phase.limit); }
void fields(auto& visit, Tally& tally) { visit(tally.packets, tally.bytes); }
void fields(auto& visit, WorkloadInfo& info) { visit(info.name, info.help, info.flags); }
void fields(auto& visit, OptionInfo& info) {
  visit(info.name, info.help, info.is_text, info.fallback, info.least, info.most);
}
void fields(auto& visit, Description& all) {
  visit(all.help, all.release, all.abi_version, all.on_gpu, all.workloads, all.options);
}
void fields(auto& visit, Settings& all) {
  visit(all.workload, all.blocks, all.threads_per_block, all.queues, all.ring_packets,
        all.job_bytes, all.buffer_bytes, all.timeout, all.cores, all.values);
}

template <typename Type>
concept Scalar = std::is_integral_v<Type> || std::is_enum_v<Type>;

struct WordWriter {
  void operator()(auto&... values) { (put(values), ...); }

  void put(std::string& text) { words.push_back(text); }
  void put(std::chrono::milliseconds& time) { words.push_back(std::to_string(time.count())); }
  template <typename Element>
  void put(std::vector<Element>& elements) {
    words.push_back(std::to_string(elements.size()));
    for (Element& element : elements) put(element);
  }
  template <typename Type>
  void put(Type& value) {
    if constexpr (Scalar<Type>) {
      words.push_back(std::to_string(static_cast<std::uint64_t>(value)));
    } else {
      fields(*this, value);
    }
  }

  Words words;
};

Words to_words(auto... values) {
  WordWriter writer;
  writer(values...);
  return std::move(writer.words);
}

/// Throws Error if the words are not those of the values.
class WordReader {
 public:
  explicit WordReader(std::span<const std::string> words) : rest_(words) {}

  void operator()(auto&... values) { (take(values), ...); }
  bool empty() const noexcept { return rest_.empty(); }

  template <typename Type>
  Type read() {
    Type value{};
    take(value);
    return value;
  }

 private:
  [[noreturn]] static void refuse() {
    throw Error(
        "headrace and its plugin-probe do not understand each other; install both from "
        "one build");
  }

  void take(std::string& text) {
    if (rest_.empty()) refuse();
    text = rest_.front();
    rest_ = rest_.subspan(1);
  }
  void take(std::chrono::milliseconds& time) { time = std::chrono::milliseconds{number()}; }
  template <typename Element>
  void take(std::vector<Element>& elements) {
    for (std::uint64_t left = number(); left != 0; --left) take(elements.emplace_back());
  }
  template <typename Type>
  void take(Type& value) {
    if constexpr (Scalar<Type>) {
      value = static_cast<Type>(number());
    } else {
      fields(*this, value);
    }
  }

  std::uint64_t number() {
    const auto text = read<std::string>();
    std::uint64_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) refuse();
    return value;
  }

  std::span<const std::string> rest_;
};

}  // namespace headrace::bench::plugin
