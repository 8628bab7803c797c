#include "bench/job_pool.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace headrace::bench {
namespace {

/// The buffer's bytes, by way of `copy` if the CPU cannot read them in place.
ByteView view_of(const Buffer& buffer, Bytes& copy) {
  if (buffer.empty() || buffer.on_host()) return {buffer.data(), buffer.size_bytes()};
  copy.resize(buffer.size_bytes());
  buffer.read(copy);
  return copy;
}

}  // namespace

JobPool::JobPool(const Pipeline& pipeline, std::span<const Bytes> inputs, const RemoteSides& remote)
    : pipeline_(pipeline) {
  for (const Pipeline::Link& link : pipeline.links()) {
    std::vector<Job>& jobs = jobs_.emplace_back(pipeline.job_count());
    for (std::size_t index = 0; index < jobs.size(); ++index) jobs[index].index = index;
    if (link.room_bytes == 0) continue;
    const Buffer rooms =
        allocate(link.room_bytes, link.step->output_memory(),
                 &link == pipeline.last_with_room() ? remote.output : std::nullopt);
    for (Job& job : jobs) {
      job.room = rooms.slice(job.index * stride_of(link.room_bytes), link.room_bytes);
    }
  }
  if (inputs.empty()) return;
  const Pipeline::Link& first = pipeline.links().front();
  const Buffer all = allocate(first.input_bytes, first.step->input_memory(), remote.input);
  for (Job& job : jobs_.front()) {
    job.input = all.slice(job.index * stride_of(first.input_bytes), inputs[job.index].size());
    job.input.write(inputs[job.index]);
  }
}

Buffer JobPool::allocate(std::size_t buffer_bytes, MemoryKind kind,
                         const std::optional<Region>& remote) {
  if (remote) return remote->buffer();
  regions_.push_back(Region::allocate(pipeline_.job_count() * stride_of(buffer_bytes),
                                      pipeline_.point().device, kind));
  return regions_.back().buffer();
}

void JobPool::poison() {
  for (std::size_t link = 0; link < jobs_.size(); ++link) {
    const Pipeline::Link& sizes = pipeline_.links()[link];
    const Bytes poison(std::min(sizes.room_bytes, sizes.output_bytes), poison_byte);
    if (poison.empty()) continue;
    for (const Job& job : jobs_[link]) job.room.write(poison);
  }
}

void JobPool::check(std::size_t job, Findings& findings) const {
  Bytes input;
  Bytes output;
  for (std::size_t link = 0; link < jobs_.size(); ++link) {
    const Pipeline::Link& checked = pipeline_.links()[link];
    const Job& left = jobs_[link][job];
    const std::optional<bool> right =
        checked.step->check(job, view_of(left.input, input), view_of(left.output, output));
    if (right == true) findings.pass();
    if (!right && checked.type->role == Role::task && checked.room_bytes != 0) {
      ++findings.counts["unchecked_outputs"];
    }
    if (right == false) {
      findings.fail(fmt::format("{} gave a wrong output for job {}", checked.type->name, job));
    }
  }
}

}  // namespace headrace::bench
