#pragma once

#include "tasks/rdma/backend.hpp"

namespace headrace::rdma {

/// `Provider::open_session()`.
std::unique_ptr<Session> open_verbs_session(const Device& device, std::string_view uri,
                                            const Config& config, bool listens);

}  // namespace headrace::rdma
