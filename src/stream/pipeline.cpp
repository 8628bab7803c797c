#include "stream/pipeline.hpp"

#include <utility>

#include "compute/warm_up.hpp"
#include "core/arithmetic.hpp"

namespace headrace::detail {

Pipeline::Pipeline(Engine& engine, const Device& device, net::RxQueue& queue,
                   const ReceiverSizes& sizes, const ReceiverOptions& options)
    : queue_(queue),
      run_packets_(sizes.run_packets),
      max_offset_(sizes.run_bytes - sizes.shape.payload_bytes),
      // Deep enough for every task at once, so that none is refused.
      context_(engine, device,
               {.depth = sizes.runs + sizes.windows,
                .max_placements = sizes.run_packets,
                .staging_bytes = sizes.run_bytes}),
      runs_(sizes.runs),
      deliveries_(sizes.windows) {
  WindowShape shape = sizes.shape;
  compute::check_placement(context_, shape.sample_type, shape.payload_bytes);
  if (options.workload != Workload::none) {
    plan_.emplace(context_, compute::PlanConfig{.workload = options.workload,
                                                .samples = shape.slots * shape.samples_per_packet,
                                                .sample_type = shape.sample_type,
                                                .fft_length = options.fft_length,
                                                .weights = options.weights,
                                                .samples_per_call = sizes.samples_per_call});
    shape.result = plan_->result_shape();
  }
  store_ = std::make_shared<WindowStore>(context_, shape, sizes.windows, options.keep_payloads);
  for (Run& run : runs_) {
    run.task = store_->place_task();
    run.placements.resize(run_packets_);
    // Written once, so that their pages are there before the first packet.
    run.tokens.resize(run_packets_);
    run.tokens.clear();
  }
}

bool Pipeline::open_run() noexcept {
  if (open_ == nullptr && runs_submitted_ - runs_done_ < runs_.size()) {
    open_ = &runs_[runs_submitted_ % runs_.size()];
  }
  return open_ != nullptr;
}

bool Pipeline::start_run(const Buffer& source, const std::byte* payload) noexcept {
  if (open_ != nullptr && (open_->source != nullptr || open_->count == run_packets_)) submit();
  if (!open_run()) return false;
  open_->source = &source;
  open_->begin = source.data() + round_down(payload - source.data(), run_alignment);
  return true;
}

bool Pipeline::zero(std::uint32_t slot) noexcept {
  if (open_ != nullptr && open_->count == run_packets_) submit();
  if (!open_run()) return false;
  open_->placements[open_->count++] = {compute::Placement::missing, slot};
  return true;
}

bool Pipeline::retire(std::span<const net::Packet> packets) noexcept {
  if (packets.empty()) return true;
  if (open_ != nullptr && open_->tokens.size() + packets.size() > run_packets_) submit();
  if (!open_run()) return false;
  for (const net::Packet& packet : packets) open_->tokens.push_back(packet.token);
  return true;
}

void Pipeline::deliver(Lease lease, const WindowPosition& position) noexcept {
  Delivery& delivery = deliveries_[windows_closed_++ % deliveries_.size()];
  delivery.lease = std::move(lease);
  delivery.position = position;
}

void Pipeline::submit() noexcept {
  if (Run* const run = std::exchange(open_, nullptr)) {
    ++runs_submitted_;
    run->task.source = run->source == nullptr
                           ? Buffer{}
                           : run->source->slice(run->begin - run->source->data(),
                                                run->last_offset + run->task.payload_bytes);
    run->task.placements = std::span{run->placements}.first(run->count);
    if (run->count != 0) context_.submit(run->task);
  }
  for (; windows_submitted_ != windows_closed_; ++windows_submitted_) {
    Delivery& delivery = deliveries_[windows_submitted_ % deliveries_.size()];
    delivery.runs_before = runs_submitted_;
    if (!plan_) continue;
    delivery.task.plan = &*plan_;
    delivery.task.input = store_->samples(delivery.lease);
    delivery.task.output = store_->result(delivery.lease);
    context_.submit(delivery.task);
  }
}

bool Pipeline::succeeded(const Task& task) noexcept {
  if (task.done() && failure_ == Status::ok) failure_ = task.status();
  return task.status() == Status::ok;
}

std::size_t Pipeline::reap() noexcept {
  const std::uint64_t before = runs_done_ + windows_ready_;
  for (; runs_done_ != runs_submitted_; ++runs_done_) {
    Run& run = runs_[runs_done_ % runs_.size()];
    if (run.count != 0 && !succeeded(run.task)) break;
    queue_.release(run.tokens);
    run.tokens.clear();
    run.count = run.last_offset = 0;
    run.source = nullptr;
  }
  for (; windows_ready_ != windows_submitted_; ++windows_ready_) {
    const Delivery& delivery = deliveries_[windows_ready_ % deliveries_.size()];
    if (delivery.runs_before > runs_done_ || (plan_ && !succeeded(delivery.task))) break;
    distinct_windows_ += delivery.position.continued ? 0 : 1;
    rows_out_of_range_ += delivery.task.rows_out_of_range;
  }
  return runs_done_ + windows_ready_ - before;
}

std::optional<Window> Pipeline::take() noexcept {
  if (!has_ready_window()) return std::nullopt;
  Delivery& delivery = deliveries_[windows_taken_++ % deliveries_.size()];
  return store_->window(std::move(delivery.lease), delivery.position);
}

bool Pipeline::reads(const Buffer& source) const noexcept {
  return std::ranges::any_of(runs_, [&](const Run& run) { return run.source == &source; });
}

}  // namespace headrace::detail
