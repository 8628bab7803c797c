#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace::net {

/// What a bad network would do to a stream. The first packet is never dropped or held back, and the
/// last is never dropped. One seed gives the same faults on every machine.
struct Faults {
  double drop = 0;       ///< The fraction of packets left out.
  double duplicate = 0;  ///< The fraction sent twice.
  double reorder = 0;    ///< The fraction held back, behind 1 to `reorder_distance` later ones.
  std::size_t reorder_distance = 64;
  std::uint64_t seed = 1;
};

}  // namespace headrace::net
