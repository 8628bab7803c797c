// Each kind of fault that a stream can have, with its outcome worked out by hand from the rules,
// over every kind of source.

#include <sstream>
#include <thread>

#include "stream/scripted_stream.hpp"
#include "support/capture_builder.hpp"
#include "support/sockets.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

struct Row {
  std::string name;
  /// Counters, and ranges a..b, in arrival order. "idle" is a silence. A counter may end in "s" for
  /// a short packet, "l" for a long one, or "f" for one that fails the match.
  std::string input;
  /// Without `received` and `expected`, which follow from the rest.
  Ledger ledger;
  /// Each window's slots: the counter, "_" for a lost slot, and "." for one that is not a loss.
  std::string windows;
  unsigned bits = 16;
  std::uint64_t step = 1;
  std::size_t window_packets = 4;
  std::size_t reorder_depth = 4;
};

std::string repeat(const std::string& text, int times) {
  std::string repeated;
  for (; times > 0; --times) repeated += text + " ";
  return repeated;
}

std::vector<Row> rows() {
  return {
      {"StaleDataInALostSlot",
       "0..41 43",
       {.placed = 43, .lost = 1},
       "0..3 | 4..7 | 8..11 | 12..15 | 16..19 | 20..23 | 24..27 | 28..31 | 32..35 | 36..39 | 40 41 "
       "_ 43"},
      {"LostSlotInTheLastWindow", "0..9 11", {.placed = 11, .lost = 1}, "0..3 | 4..7 | 8 9 _ 11"},
      {"GapAtAWindowEdge", "0 1 2 5 6 7", {.placed = 6, .lost = 2}, "0 1 2 _ | _ 5 6 7"},
      {"WholeWindowLost", "0..3 8..11", {.placed = 8, .lost = 4}, "0..3 | _ _ _ _ | 8..11"},
      {"ClosingByArrivalCount", "0 1 2 4 3 5 6 7", {.placed = 8, .reordered = 1}, "0..3 | 4..7"},
      {"Duplicate", "0 1 1 2 3", {.placed = 4, .duplicate = 1}, "0..3"},
      {"DuplicateHidingAHole", "0 1 1 3", {.placed = 3, .duplicate = 1, .lost = 1}, "0 1 _ 3"},
      {"TwoPathsFromTheStart", "0 0 1 1 2 2 3 3", {.placed = 4, .duplicate = 4}, "0..3"},
      {"CopyForAClosedWindow", "0..11 2", {.placed = 12, .duplicate = 1}, "0..3 | 4..7 | 8..11"},
      {"JustInTime", "0 1 3..7 2", {.placed = 8, .reordered = 1}, "0..3 | 4..7"},
      {"LatePacket", "0 1 3..8 2", {.placed = 8, .late = 1, .lost = 1}, "0 1 _ 3 | 4..7 | 8 . . ."},
      {"Wrap", "65534 65535 0 1", {.placed = 4}, ". . 65534 65535 | 0 1 . ."},
      {"SwapAcrossTheWrap",
       "65534 0 65535 1",
       {.placed = 4, .reordered = 1},
       ". . 65534 65535 | 0 1 . ."},
      {"SignBit",
       "2147483646..2147483649",
       {.placed = 4},
       ". . 2147483646 2147483647 | 2147483648 2147483649 . .",
       32},
      {"CounterShorterThanTheWindow",
       repeat("0..15", 8),
       {.placed = 128},
       repeat("0..15", 4) + " | " + repeat("0..15", 4),
       4,
       1,
       64,
       1024},
      {"OneStrayCounter", "0..3 5000 4..7", {.placed = 8, .stray = 1}, "0..3 | 4..7"},
      {"TooFewSuspects", "0..3 5000..5002 4..7", {.placed = 8, .stray = 3}, "0..3 | 4..7"},
      {"SuspectsThatDisagree",
       "0..3 5000 9000 13000 17000 4..7",
       {.placed = 8, .stray = 4},
       "0..3 | 4..7"},
      {"StrayAsTheFirstPacket", "5000 0..3", {.placed = 4, .stray = 1}, "0..3"},
      {"ASecondSenderInterleaved",
       "0..3 5000 4 5001 5 5002 6 5003 7",
       {.placed = 8, .stray = 4},
       "0..3 | 4..7"},
      {"OffTheStep",
       "3 13 23 33 38 43 53",
       {.placed = 6, .stray = 1},
       "3 13 23 33 | 43 53 . .",
       16,
       10},
      {"RestartOnAnotherPhase",
       "3 13 23 33 47 57 67 77",
       {.placed = 8, .restarts = 1},
       "3 13 23 33 | 47 57 67 77",
       16,
       10},
      {"LongOutage",
       "0..3 50..53",
       {.placed = 8, .lost = 46},
       "0..3 | " + repeat("_ _ _ _ |", 11) + " _ _ 50 51 | 52 53 . ."},
      {"JumpBeyondTheLargestGap",
       "0..3 5000..5003",
       {.placed = 8, .restarts = 1},
       "0..3 | 5000..5003"},
      {"SenderRestart",
       "0..39 0..43",
       {.placed = 84, .restarts = 1},
       repeat(
           "0..3 | 4..7 | 8..11 | 12..15 | 16..19 | 20..23 | 24..27 | 28..31 | 32..35 | 36..39 |",
           2) +
           " 40..43"},
      {"SenderRestartInOneLargeWindow",
       "0..39 0..43",
       {.placed = 84, .restarts = 1},
       "0..39 " + repeat(".", 960) + " | 0..43 " + repeat(".", 956),
       16,
       1,
       1000},
      {"RestartThatLandsNear", "0..7 0..11", {.placed = 12, .duplicate = 8}, "0..3 | 4..7 | 8..11"},
      {"LateJoin", "1002..1007", {.placed = 6}, ". . 1002 1003 | 1004..1007"},
      {"FirstPacketsSwapped", "1 0 2 3", {.placed = 4, .reordered = 1}, "0..3"},
      {"BeforeTheFirstWindow", "4..7 3", {.placed = 4, .late = 1}, "4..7"},
      {"OvertakenBeforeAnyWindowClosed",
       "5..8 3",
       {.placed = 5, .lost = 1, .reordered = 1},
       ". . . 3 | _ 5 6 7 | 8 . . .",
       16,
       1,
       4,
       8},
      {"AStreamOfOnePacket", "7", {.placed = 1}, ". . . 7"},
      {"LastWindowAtTheEnd", "0..5", {.placed = 6}, "0..3 | 4 5 . ."},
      {"LastWindowOnIdle", "0..5 idle", {.placed = 6}, "0..3 | 4 5 . ."},
      {"ResumingAfterIdle", "0..5 idle 6..11", {.placed = 12}, "0..3 | 4 5 . . | . . 6 7 | 8..11"},
      {"LateAfterIdle",
       "0 1 3..5 idle 2 6 7",
       {.placed = 7, .late = 1, .lost = 1},
       "0 1 _ 3 | 4 5 . . | . . 6 7"},
      {"Runt", "0..4 5s 6 7", {.placed = 7, .malformed = 1, .lost = 1}, "0..3 | 4 _ 6 7"},
      {"OversizedPacket", "0..4 5l 6 7", {.placed = 8}, "0..3 | 4..7"},
      {"ForeignTraffic", "0 1 2f 2 3", {.placed = 4, .filtered = 1}, "0..3"},
  };
}

/// The words of `text`, with each range spelt out.
std::vector<std::string> words_of(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream{text};
  for (std::string word; stream >> word;) {
    const std::size_t dots = word.find("..");
    if (dots == std::string::npos) {
      words.push_back(word);
      continue;
    }
    for (auto counter = std::stoull(word); counter <= std::stoull(word.substr(dots + 2));
         ++counter) {
      words.push_back(std::to_string(counter));
    }
  }
  return words;
}

Script script_of(const std::vector<std::string>& words) {
  Script script;
  for (const std::string& word : words) {
    if (word == "idle") {
      script.emplace_back();
      continue;
    }
    Bytes packet = script_packet(std::stoull(word), script.size());
    if (word.ends_with('s')) packet.pop_back();
    if (word.ends_with('l')) packet.resize(packet.size() + 20, std::byte{0x77});
    if (word.ends_with('f')) packet.front() = std::byte{0};
    script.emplace_back(packet);
  }
  return script;
}

void collect(Receiver& receiver, Outcome& outcome, Clock::time_point deadline) {
  while (const auto window = receiver.next(deadline)) {
    outcome.windows.push_back(read_delivery(*window));
  }
  outcome.ledger = receiver.stats().ledger;
}

Outcome play_from_file(const Script& script, Layout layout, const ReceiverOptions& options,
                       bool as_frames) {
  const Pcap pcap;
  Bytes content = as_frames ? Bytes{} : pcap.header();
  for (const auto& packet : script) {
    content = join({content, as_frames ? *packet : pcap.record(udp_frame(5000, *packet))});
  }
  if (as_frames) layout.frame_bytes = layout.packet_bytes();
  const TemporaryFolder folder;
  Receiver receiver{folder.write("stream", content), layout, options};
  Outcome outcome;
  collect(receiver, outcome, Clock::time_point::max());
  return outcome;
}

Outcome play_over_udp(const Script& script, const Layout& layout, ReceiverOptions options) {
  options.idle_timeout = 20ms;
  Engine engine;
  Receiver receiver{engine, "udp://127.0.0.1:0", layout, options};
  const PlainSocket sender;
  sender.connect(static_cast<std::uint16_t>(receiver.report().figures.at("port")));
  Outcome outcome;
  // The receiver runs only during a silence and at the end, so it sees no other pause.
  for (const auto& packet : script) {
    if (packet) {
      sender.send(*packet);
      continue;
    }
    for (int round = 0; round < 3; ++round) {
      std::this_thread::sleep_for(options.idle_timeout);
      while (engine.poll() != 0) collect(receiver, outcome, Clock::now());
    }
  }
  receiver.stop();
  collect(receiver, outcome, Clock::time_point::max());
  return outcome;
}

class StreamFault : public testing::TestWithParam<Row> {
 protected:
  void check(const Outcome& outcome) const {
    Ledger expected = GetParam().ledger;
    expected.received = script_.size() - std::ranges::count(words_, "idle");
    expected.expected = expected.placed + expected.lost;
    EXPECT_EQ(outcome.ledger, expected);

    std::vector<std::string> slots;
    for (const Delivery& window : outcome.windows) {
      if (!slots.empty()) slots.emplace_back("|");
      for (std::size_t slot = 0; slot < window.packets.size(); ++slot) {
        if (window.packets[slot] != no_packet) {
          slots.push_back(std::to_string(std::stoull(words_.at(window.packets[slot]))));
          expect_first_copy(window.packets[slot]);
        } else {
          slots.emplace_back(slot >= window.begin_slot && slot < window.end_slot ? "_" : ".");
        }
      }
    }
    EXPECT_EQ(slots, words_of(GetParam().windows));
  }

  void expect_first_copy(int packet) const {
    if (GetParam().ledger.duplicate == 0) return;
    EXPECT_EQ(std::ranges::find(words_, words_[packet]) - words_.begin(), packet);
  }

  const std::vector<std::string> words_ = words_of(GetParam().input);
  const Script script_ = script_of(words_);
  const Layout layout_ = script_layout(GetParam().bits, GetParam().step);
  ReceiverOptions options_{.window_packets = GetParam().window_packets,
                           .reorder_depth = GetParam().reorder_depth,
                           .max_gap = 100,
                           .keep_payloads = true};
};

TEST_P(StreamFault, OnEverySource) {
  check(play(script_, layout_, options_));
  check(play_over_udp(script_, layout_, options_));
  // A file has no silences, and frames all have one size.
  if (std::ranges::count(words_, "idle") != 0) return;
  check(play_from_file(script_, layout_, options_, false));
  if (GetParam().input.find_first_of("sl") != std::string::npos) return;
  check(play_from_file(script_, layout_, options_, true));
}

TEST_P(StreamFault, OnTheGpu) {
  options_.device = "cuda:0";
  if (const auto reason = why_no_device(options_.device)) HEADRACE_SKIP("cuda", *reason);
  check(play(script_, layout_, options_));
}

void PrintTo(const Row& row, std::ostream* out) { *out << row.input; }

INSTANTIATE_TEST_SUITE_P(Each, StreamFault, testing::ValuesIn(rows()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace headrace::test
