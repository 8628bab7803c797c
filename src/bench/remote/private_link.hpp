#pragma once

#include <string_view>

#include "core/system.hpp"

namespace headrace::bench::remote {

/// Keeps the calling thread in a network namespace. What it opens there stays there.
class Visit {
 public:
  /// Stays where it is.
  Visit() = default;
  /// Throws SetupError.
  explicit Visit(const detail::Descriptor& network_namespace);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

 private:
  detail::Descriptor home_;
};

/// A veth pair with jumbo frames, alone in a network namespace that has no name. Nothing else can
/// see it, and it goes with its last user, however the process ends.
class PrivateLink {
 public:
  static constexpr std::string_view sending_end = "tx0";
  static constexpr std::string_view receiving_end = "rx0";

  /// Throws SetupError.
  PrivateLink();

  Visit enter() const { return Visit{namespace_}; }

 private:
  detail::Descriptor namespace_;
};

}  // namespace headrace::bench::remote
