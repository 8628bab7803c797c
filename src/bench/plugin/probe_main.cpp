#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <memory>
#include <thread>

#include "bench/plugin/instance.hpp"
#include "bench/plugin/library.hpp"
#include "bench/plugin/probe.hpp"
#include "bench/plugin/probe_words.hpp"
#include "core/quiet_thread.hpp"
#include "jobs/output_file.hpp"

namespace headrace::bench::plugin {
namespace {

using std::chrono::milliseconds;

/// For what is headrace's own doing, such as opening a GPU.
constexpr std::chrono::seconds own_limit{120};
/// How long a workload runs once it has counted something.
constexpr milliseconds smoke_time{100};

void say(std::string kind, const auto&... values) {
  for (std::string word : to_words(values...)) {
    std::ranges::replace(word, record_end, ' ');
    kind += word_end + word;
  }
  kind += record_end;
  std::fflush(stdout);  // The parent may now end this process.
  jobs::write_all(probe_descriptor, std::as_bytes(std::span{kind}));
}

void enter(Layer layer, std::string_view what, milliseconds limit) {
  say("phase", Phase{layer, std::string{what}, limit});
}

void prepare_process() {
  if (::getsid(0) != ::getpid() || ::fcntl(probe_descriptor, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("This program is for headrace to start. Use `headrace plugin check`.\n", stderr);
    ::_exit(2);
  }
  // A crash is to reach the parent as a signal, also under a sanitizer, and leave no file.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) std::signal(fault, SIG_DFL);
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  // The parent sends nothing, so this returns when it has gone, however it went.
  detail::start_quiet_thread([] {
    char byte = 0;
    if (::read(probe_descriptor, &byte, 1) <= 0) ::kill(0, SIGKILL);
  }).detach();
}

void run_briefly(Instance& instance, milliseconds timeout) {
  const auto run_until = [&](Clock::time_point deadline, bool counted) {
    while ((instance.totals().packets != 0) == counted && Clock::now() < deadline) {
      std::this_thread::sleep_for(milliseconds{1});
    }
  };
  instance.start();
  run_until(Clock::now() + timeout, false);
  run_until(Clock::now() + smoke_time, true);
}

/// `instance` is the caller's, so that a fault is told before anything waits for the workload.
Tally run_smoke(const Table& table, const std::string& device, const Settings& settings,
                std::unique_ptr<Instance>& instance) {
  enter(Layer::call, "the set-up of its memory", own_limit);
  instance = std::make_unique<Instance>(
      table, settings, open_device(device),
      [&](std::string_view function) { enter(Layer::call, function, settings.timeout); });

  // The instance limits its own waits: for a count, for the rings each way, and for the end.
  enter(Layer::call, "the workload", 4 * settings.timeout + own_limit);
  run_briefly(*instance, settings.timeout);
  const bool counted = instance->totals().packets != 0;
  const Tally totals = instance->stop();
  if (!counted) throw no_work_fault();
  if (std::string mismatch = instance->mismatch(); !mismatch.empty()) {
    throw Fault(Layer::call, "wrong_counts", std::move(mismatch));
  }
  enter(Layer::call, "teardown", settings.timeout);
  instance.reset();
  return totals;
}

}  // namespace

void probe_main(std::span<const std::string> arguments) {
  std::unique_ptr<Instance> instance;
  try {
    prepare_process();
    WordReader reader{arguments};
    const auto path = reader.read<std::string>();
    const auto timeout = reader.read<milliseconds>();
    enter(Layer::load, "its loading", timeout);
    void* const library = load_library(path);
    enter(Layer::registration, "the reading of its table", timeout);
    const Table table = register_library(library);
    if (reader.empty()) {
      say("answer", table.description);
    } else {
      const auto device = reader.read<std::string>();
      say("answer", run_smoke(table, device, reader.read<Settings>(), instance));
    }
  } catch (const Fault& fault) {
    say("fault", fault.layer(), fault.cause(), fault.detail());
  } catch (const Error& error) {
    say("refusal", std::string{error.what()});
  }
  ::_exit(0);
}

}  // namespace headrace::bench::plugin
