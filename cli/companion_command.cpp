#include "bench/remote/companion.hpp"
#include "command.hpp"
#include "core/text.hpp"
#include "jobs/values.hpp"
#include "signals.hpp"

namespace headrace::cli {
namespace {

class CompanionCommand final : public Command {
 public:
  Usage usage() override {
    return {"companion",
            "Be the far side of bench: lend it memory, and send or receive its packets",
            {"headrace companion --listen 127.0.0.1:12345"},
            {{"Clients",
              {{"--listen", "ADDRESS:PORT", "Where to listen. Whoever can reach it is served",
                store(options_.listen), true},
               {"--max-memory", "SIZE", "The most that all clients may take (1G)",
                store(options_.max_memory_bytes, detail::parse_size)},
               {"--timeout", "SECONDS", "Drop a client that is silent this long (10)",
                store(options_.timeout, jobs::parse_seconds)}}},
             {"For a step that is given a URI",
              {{"--send-to", "URI", "Where to send", store(options_.send_to)},
               {"--receive-at", "URI", "Where to receive", store(options_.receive_at)}}}}};
  }

  jobs::Outcome run(Run& run) override {
    bench::remote::CompanionJob job{options_};
    const StopOnSignal signals{[&job] { job.stop(); }};
    job.run(run.console);
    job.add_results(run.envelope);
    return {};
  }

 private:
  bench::remote::CompanionOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_companion_command() { return std::make_unique<CompanionCommand>(); }

}  // namespace headrace::cli
