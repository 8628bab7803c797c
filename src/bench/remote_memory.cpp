#include "bench/remote_memory.hpp"

namespace headrace::bench {

std::unique_ptr<RemoteMemory> connect_remote_memory(const Point& /*point*/) {
  throw SetupError("this build cannot use a companion's memory; leave out the remote buffers");
}

}  // namespace headrace::bench
