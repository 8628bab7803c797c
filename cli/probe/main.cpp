// lib/headrace/plugin-probe: the process in which the library tries a plug-in.
#include <string>
#include <vector>

#include "bench/plugin/probe.hpp"

int main(int argc, char** argv) {
  headrace::bench::plugin::probe_main(std::vector<std::string>(argv + 1, argv + argc));
}
