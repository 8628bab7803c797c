#include "tasks.hpp"

namespace headrace::bench {

void compare_codecs() {}

}  // namespace headrace::bench
