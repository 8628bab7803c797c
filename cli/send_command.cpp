#include "command.hpp"
#include "jobs/results.hpp"
#include "jobs/send.hpp"
#include "jobs/values.hpp"
#include "ledger_text.hpp"
#include "signals.hpp"

namespace headrace::cli {
namespace {

std::string format_stats(const SenderStats& stats) {
  return count_line("sent", stats.sent) + count_line("dropped", stats.dropped) +
         count_line("duplicated", stats.duplicated) + count_line("reordered", stats.reordered) +
         fmt::format("{} in {:.3f} s\n", format_rate(stats.gbps), stats.seconds);
}

class SendCommand final : public Command {
 public:
  Usage usage() override {
    return {"send",
            "Send a stream, with the faults of a bad network if asked, or replay a capture",
            {"headrace send udp://127.0.0.1:5000 --layout bench --rate 500M --seconds 5",
             "headrace send udp://127.0.0.1:5000 --layout rtp.toml --input audio.raw --rate 1kpps "
             "--drop 0.01",
             "headrace send udp://127.0.0.1:5000 --replay in.pcap --speed 2"},
            {stream(), faults(), replay()}};
  }

  jobs::Outcome run(Run& run) override {
    jobs::SendJob job{options_, run.files};
    const StopOnSignal signals{[&job] { job.stop(); }};
    jobs::Outcome outcome = job.run(run.console, [&](const SenderStats& stats) {
      run.console.progress("{:.1f} s  {:.3f} Gb/s  sent {}", stats.seconds, stats.gbps, stats.sent);
    });
    jobs::add_results(run.envelope, job.stats());
    run.summary = format_stats(job.stats());
    return outcome;
  }

 private:
  OptionGroup stream() {
    SenderOptions& sender = options_.sender;
    return {
        "Stream",
        {{"DESTINATION", "", "A URI, such as udp://HOST:PORT, or a file; - for standard output",
          store(options_.destination), true},
         {"--layout", "LAYOUT", "A TOML file that describes the packets, or a preset: bench",
          store(options_.layout)},
         {"--input", "FILE", "The payloads; - for standard input (a pattern)", store(sender.input)},
         {"--count", "N", "Stop after this many packets, counted before faults",
          store(sender.count, jobs::parse_positive)},
         {"--seconds", "SECONDS", "Stop after this long",
          store(sender.duration, jobs::parse_seconds)},
         {"--rate", "RATE", "Gb/s of payload, or as 500M, 10Gb/s, 20kpps (no limit)",
          store(options_.rate, jobs::parse_rate)}}};
  }

  OptionGroup faults() {
    net::Faults& faults = options_.sender.faults;
    return {"Faults",
            {{"--drop", "FRACTION", "Packets to leave out, never the first or last (0)",
              store(faults.drop, jobs::parse_fraction)},
             {"--duplicate", "FRACTION", "Packets to send twice (0)",
              store(faults.duplicate, jobs::parse_fraction)},
             {"--reorder", "FRACTION", "Packets to hold back (0)",
              store(faults.reorder, jobs::parse_fraction)},
             {"--reorder-distance", "N", "The most packets that one is held behind (64)",
              store(faults.reorder_distance, jobs::parse_positive)},
             {"--seed", "N", "The same seed gives the same faults (1)",
              store(faults.seed, jobs::parse_whole)}}};
  }

  OptionGroup replay() {
    ReplayOptions& replay = options_.replay;
    return {"Replay",
            {{"--replay", "FILE", "Send a capture's UDP payloads, in place of a layout's packets",
              store(options_.capture)},
             {"--port", "PORT", "The UDP port to take, if the capture has several",
              store(replay.port, jobs::parse_port)},
             {"--speed", "FACTOR", "A multiple of the capture's own pace, or max (1)",
              store(replay.speed, jobs::parse_speed)},
             {"--max-pause", "SECONDS", "The longest wait between two packets (10)",
              store(replay.max_pause, jobs::parse_seconds)},
             {"--max-payload-bytes", "N", "Leave out longer payloads (a file's longest)",
              store(replay.max_payload_bytes, jobs::parse_positive)}}};
  }

  jobs::SendOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_send_command() { return std::make_unique<SendCommand>(); }

}  // namespace headrace::cli
