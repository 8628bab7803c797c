#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bench/plugin/ring.hpp"
#include "bench/plugin/settings.hpp"
#include "headrace/core/region.hpp"

namespace headrace::bench::plugin {

/// A `headrace_launch` and all that it points to, in memory that the device can reach.
class Launch {
 public:
  /// Throws SetupError.
  Launch(const Description& description, const Settings& settings, const Device& device);

  /// A GPU's grid has only number 0.
  const headrace_launch* for_block(std::uint32_t block) const noexcept { return &launches_[block]; }
  std::uint32_t start_calls() const noexcept {
    return static_cast<std::uint32_t>(launches_.size());
  }

  std::span<const Ring> rx_rings() const noexcept { return rx_rings_; }
  std::span<const Ring> tx_rings() const noexcept { return tx_rings_; }

  /// Safe on any thread.
  void set_stop() const noexcept { headrace_store_release(stop_, 1); }

  /// The sum of the blocks' stats, with jobs as packets. The checksum is read only if `ended`.
  Tally totals(bool ended) const noexcept;

 private:
  class Arena;
  void lay_out(Arena& arena, const Description& description, const Settings& settings,
               const Device& device);
  static const headrace_ring* lay_out_rings(Arena& arena, const Settings& settings,
                                            std::vector<Ring>& rings);

  Region buffer_;
  Region shared_;
  std::span<headrace_launch> launches_;
  headrace_launch own_{};  // What the plug-in cannot reach.
  std::uint64_t* stop_ = nullptr;
  std::vector<Ring> rx_rings_;
  std::vector<Ring> tx_rings_;
};

}  // namespace headrace::bench::plugin
