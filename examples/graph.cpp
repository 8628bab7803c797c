// Copies a block, hashes the copy and the original side by side, and compares the digests.

#include <cstring>
#include <headrace/core/graph.hpp>
#include <headrace/tasks/dma.hpp>
#include <headrace/tasks/sha.hpp>
#include <iostream>

int main() try {
  using namespace headrace;
  const Device device = open_device("cpu", {.worker_threads = 2});
  const Region region = Region::allocate(8192 + 64, device, MemoryKind::host);
  const Buffer original = region.buffer(0, 4096);
  const Buffer backup = region.buffer(4096, 4096);
  dma::Copy copy{original, backup};
  sha::Hash first{sha::Algorithm::sha256, original, region.buffer(8192, 32)};
  sha::Hash second{sha::Algorithm::sha256, backup, region.buffer(8192 + 32, 32)};

  Graph graph;
  const Graph::Node copied = graph.add_task();
  const Graph::Node original_hashed = graph.add_task();
  const Graph::Node backup_hashed = graph.add_task({copied});
  const auto compare = [&](GraphRun&) {
    const bool same = std::memcmp(first.digest.data(), second.digest.data(), 32) == 0;
    return same ? Status::ok : Status::corrupt_data;
  };
  graph.add_callback(compare, {original_hashed, backup_hashed});

  Engine engine;
  dma::Context copier{engine, device};
  sha::Context hasher{engine, device};
  GraphRun run{engine, graph};
  run.bind(copied, copier, copy);
  run.bind(original_hashed, hasher, first);
  run.bind(backup_hashed, hasher, second);

  for (int block = 1; block <= 3; ++block) {
    std::memset(original.data(), block, original.size_bytes());
    run.submit();
    engine.run_until([&] { return run.done(); });
    std::cout << "block " << block << ": " << to_string(run.status()) << '\n';
    if (run.status() != Status::ok) return 1;
  }
  return 0;
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
