#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "core/module.hpp"

namespace headrace::test {

/// An IPv4 address of an RDMA device, which both ends use. Empty if there is none.
inline std::string rdma_host() {
  const char* const host = std::getenv("SOFT_ROCE_ADDR");
  return host != nullptr ? host : "";
}

inline std::string rdma_source(const std::string& query = {}) {
  return "rdma://" + rdma_host() + ":0" + query;
}

inline std::optional<std::string> why_no_rdma() {
  if (rdma_host().empty()) {
    return "no RDMA device: run under tools/with-soft-roce, as the test transports.soft_roce does, "
           "or set SOFT_ROCE_ADDR to the IPv4 address of an RDMA card";
  }
  const std::string problem = detail::module_problem("rdma");
  return problem.empty() ? std::nullopt : std::optional{problem};
}

}  // namespace headrace::test
