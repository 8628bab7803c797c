#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "stream/scripted_stream.hpp"

namespace headrace::test {

/// The rules of docs/receiving.md, written to be read: every packet is remembered, every number is
/// too wide to wrap, and every question is answered by looking at everything.
class SequencerModel {
 public:
  __extension__ using Number = __int128;

  struct Rules {
    Number range;
    Number step;
    Number window;
    Number depth;
    Number max_gap;
  };

  explicit SequencerModel(const Rules& rules) : rules_(rules) {}

  void arrive(Number counter, int packet) {
    ++outcome_.ledger.received;
    if (!judge(counter, packet)) hold(counter, packet);
    close_windows();
    drop_suspects([&](const Suspect& held) { return advanced_ - held.advanced > rules_.depth; });
  }

  void idle() {
    if (!started_ && !suspects_.empty()) {
      std::set<Number> largest;
      for (const Suspect& member : suspects_) {
        if (const auto group = group_with(member); group.size() > largest.size()) largest = group;
      }
      move_to(*largest.begin());
      close_windows();
      drop_suspects([&](const Suspect& held) { return advanced_ - held.advanced > rules_.depth; });
    }
    close_everything();
  }

  Outcome end() {
    idle();
    drop_suspects([](const Suspect&) { return true; });
    outcome_.ledger.expected = outcome_.ledger.placed + outcome_.ledger.lost;
    return outcome_;
  }

 private:
  struct Suspect {
    Number widened;
    int packet;
    std::uint64_t placed;
    Number advanced;
  };

  Number wrapped(Number value) const {
    return (value % rules_.range + rules_.range) % rules_.range;
  }

  Number widen(Number counter, Number nearest_to) const {
    const Number forwards = wrapped(counter - nearest_to);
    return nearest_to + (2 * forwards < rules_.range ? forwards : forwards - rules_.range);
  }

  bool within(Number distance, Number behind, Number ahead) const {
    return distance % rules_.step == 0 && distance >= -behind * rules_.step &&
           distance <= ahead * rules_.step;
  }

  Number highest() const { return highest_widened_ / rules_.step; }
  Number last_slot_of_window(Number index) const {
    return index - index % rules_.window + rules_.window - 1;
  }

  /// Returns false for a packet that is not near.
  bool judge(Number counter, int packet, bool after_restart = false) {
    const Number widened = widen(counter, highest_widened_);
    if (!started_ || !within(widened - highest_widened_, 4 * rules_.depth, rules_.depth)) {
      return false;
    }
    const Number index = widened / rules_.step;
    if (widened >= 0 && placed_.contains(index)) {
      ++outcome_.ledger.duplicate;
    } else if (widened < 0 || !is_open(index, after_restart)) {
      ++outcome_.ledger.late;
    } else {
      ++outcome_.ledger.placed;
      if (!placed_.empty() && placed_.rbegin()->first > index) ++outcome_.ledger.reordered;
      placed_[index] = packet;
      advance_to(widened);
    }
    return true;
  }

  bool is_open(Number index, bool after_restart) const {
    if (delivered_end_) return index >= *delivered_end_;
    return after_restart || last_slot_of_window(index) >= placed_.begin()->first ||
           highest() - last_slot_of_window(index) <= rules_.depth;
  }

  void advance_to(Number widened) {
    if (widened <= highest_widened_) return;
    advanced_ += (widened - highest_widened_) / rules_.step;
    highest_widened_ = widened;
  }

  void hold(Number counter, int packet) {
    if (suspects_.size() == 64) {
      suspects_.erase(suspects_.begin());
      ++outcome_.ledger.stray;
    }
    std::optional<Number> anchor;
    for (const Suspect& held : suspects_) {
      if (held.placed == outcome_.ledger.placed && (!anchor || held.widened > *anchor) &&
          within(widen(counter, held.widened) - held.widened, rules_.depth, rules_.depth)) {
        anchor = held.widened;
      }
    }
    suspects_.push_back(
        {anchor ? widen(counter, *anchor) : counter, packet, outcome_.ledger.placed, advanced_});
    if (const auto group = group_with(suspects_.back()); group.size() >= 4) move_to(*group.begin());
  }

  std::set<Number> group_with(const Suspect& member) const {
    std::set<Number> all;
    for (const Suspect& held : suspects_) {
      if (held.placed == member.placed) all.insert(held.widened);
    }
    std::set<Number> largest;
    for (const Number lowest : all) {
      std::set<Number> group;
      for (const Number other : all) {
        if (within(other - lowest, 0, rules_.depth)) group.insert(other);
      }
      if (group.contains(member.widened) && group.size() > largest.size()) largest = group;
    }
    return largest;
  }

  void move_to(Number counter) {
    const Number widened = widen(counter, highest_widened_);
    const bool gap = started_ && within(widened - highest_widened_, -1, rules_.max_gap + 1);
    if (gap) {
      advance_to(widened);
    } else {
      close_everything();
      outcome_.ledger.restarts += started_ ? 1 : 0;
      started_ = true;
      highest_widened_ = wrapped(counter);
      placed_.clear();
      delivered_end_.reset();
    }
    std::vector<Suspect> still_held;
    for (const Suspect& held : suspects_) {
      if (!judge(held.widened, held.packet, !gap)) still_held.push_back(held);
    }
    suspects_ = still_held;
  }

  template <typename Predicate>
  void drop_suspects(Predicate is_stray) {
    outcome_.ledger.stray += std::erase_if(suspects_, is_stray);
  }

  Number next_to_deliver() const { return delivered_end_.value_or(placed_.begin()->first); }

  void close_windows() {
    while (started_) {
      const Number last = last_slot_of_window(next_to_deliver());
      bool full = true;
      for (Number index = delivered_end_.value_or(last + 1 - rules_.window); index <= last;
           ++index) {
        full = full && placed_.contains(index);
      }
      if (!full && highest() - last <= rules_.depth) return;
      deliver_through(last);
    }
  }

  void close_everything() {
    while (started_ && next_to_deliver() <= highest()) {
      deliver_through(std::min(highest(), last_slot_of_window(next_to_deliver())));
    }
  }

  void deliver_through(Number last) {
    const Number begin = next_to_deliver();
    const Number first_index = begin - begin % rules_.window;
    Delivery delivery{
        .first_index = static_cast<std::uint64_t>(first_index),
        .restarts = outcome_.ledger.restarts,
        .begin_slot = static_cast<std::size_t>(begin - first_index),
        .end_slot = static_cast<std::size_t>(last + 1 - first_index),
        .continued = delivered_end_ && begin != first_index,
        .packets = std::vector<int>(static_cast<std::size_t>(rules_.window), no_packet)};
    for (Number index = begin; index <= last; ++index) {
      if (placed_.contains(index)) {
        delivery.packets[static_cast<std::size_t>(index - first_index)] = placed_[index];
      } else {
        ++outcome_.ledger.lost;
      }
    }
    outcome_.windows.push_back(delivery);
    delivered_end_ = last + 1;
  }

  Rules rules_;
  bool started_ = false;
  Number highest_widened_ = 0;
  Number advanced_ = 0;
  std::map<Number, int> placed_;  // Since the last restart.
  std::optional<Number> delivered_end_;
  std::vector<Suspect> suspects_;
  Outcome outcome_;
};

}  // namespace headrace::test
