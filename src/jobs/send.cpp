#include "jobs/send.hpp"

#include <chrono>

namespace headrace::jobs {
namespace {

constexpr std::chrono::milliseconds progress_period{250};

Sender open_sender(const SendOptions& options, FileClaims& claims) {
  claims.read_layout(options.layout);
  if (options.sender.input) claims.read("the input", *options.sender.input);
  claims.write("the destination", options.destination);

  const Layout layout = load_layout(options.layout);
  SenderOptions sender = options.sender;
  if (options.rate) sender.gbps = options.rate->gbps(layout.payload.bytes);
  return {options.destination, layout, sender};
}

}  // namespace

SendJob::SendJob(const SendOptions& options, FileClaims& claims)
    : sender_(open_sender(options, claims)) {}

Outcome SendJob::run(Messages& messages, const Progress& progress) {
  messages.warn(sender_.warnings());
  Outcome outcome;
  try {
    while (!sender_.run(Clock::now() + progress_period)) progress(sender_.stats());
  } catch (...) {
    outcome.fail_with_current_exception();
  }
  messages.warn(sender_.warnings());
  return outcome;
}

}  // namespace headrace::jobs
