#include "tasks.hpp"

namespace headrace::bench {

void compare_crypto() {}

}  // namespace headrace::bench
