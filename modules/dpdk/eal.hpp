#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headrace::dpdk {

/// Starts the EAL with $HEADRACE_DPDK_EAL and then `arguments`, unless it runs already. Throws
/// SetupError if it cannot start, or runs with other arguments. One thread at a time.
void start_eal(const std::optional<std::string>& arguments);

/// Forgets DPDK's warnings so far, so that a failure shows only its own.
void forget_log();

/// Throws SetupError with `problem`, `advice` and DPDK's last warnings. Where those or the errno
/// value `code` show a lack of rights, huge pages or locked memory, the advice is for that.
[[noreturn]] void fail(std::string_view problem, int code, std::string_view advice);

}  // namespace headrace::dpdk
