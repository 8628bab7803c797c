#include <isa-l/erasure_code.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "core/host_executor.hpp"
#include "tasks/erasure/solver.hpp"

namespace headrace::erasure {
namespace {

std::uint8_t* address_of(const Buffer& block) noexcept {
  return reinterpret_cast<std::uint8_t*>(block.data());
}

/// Checks one task's blocks, and gathers their addresses as ISA-L takes them.
class Blocks {
 public:
  Blocks(const Device& device, std::size_t block_bytes) noexcept
      : device_(device), block_bytes_(block_bytes) {
    if (block_bytes == 0) status_ = Status::invalid_argument;
    if (block_bytes > max_block_bytes) status_ = Status::too_large;
  }

  void read(const Buffer& block) noexcept {
    check(block, Access::read_only);
    inputs[input_count++] = address_of(block);
  }

  void write(const Buffer& block) noexcept {
    if (block.size_bytes() < block_bytes_) fail(Status::destination_too_small);
    check(block, Access::read_write);
    outputs[output_count++] = address_of(block);
  }

  /// The first fault in the blocks given so far.
  Status status() const noexcept {
    if (status_ != Status::ok) return status_;
    for (int output = 0; output < output_count; ++output) {
      // Blocks of one size overlap if they start less than that size apart.
      const auto lowest = reinterpret_cast<std::uintptr_t>(outputs[output]) - (block_bytes_ - 1);
      const auto collides = [&](const std::uint8_t* other) {
        return reinterpret_cast<std::uintptr_t>(other) - lowest < 2 * block_bytes_ - 1;
      };
      if (std::any_of(inputs.data(), inputs.data() + input_count, collides) ||
          std::any_of(outputs.data(), outputs.data() + output, collides)) {
        return Status::invalid_argument;
      }
    }
    return Status::ok;
  }

  /// Writes each output as a sum of the inputs. ISA-L has a plain loop for blocks under a vector.
  void encode(std::uint8_t* tables) noexcept {
    ec_encode_data(static_cast<int>(block_bytes_), input_count, output_count, tables, inputs.data(),
                   outputs.data());
  }

  std::array<std::uint8_t*, max_blocks> inputs;
  std::array<std::uint8_t*, max_blocks> outputs;
  int input_count = 0;
  int output_count = 0;

 private:
  void check(const Buffer& block, Access access) noexcept {
    if (block.size_bytes() != block_bytes_) fail(Status::invalid_argument);
    fail(block.check(device_, access));
  }

  void fail(Status status) noexcept {
    if (status_ == Status::ok) status_ = status;
  }

  const Device& device_;
  std::size_t block_bytes_;
  Status status_ = Status::ok;
};

class Worker final : public detail::HostWorkerOf<Worker, Task> {
 public:
  explicit Worker(Device device) : device_(std::move(device)) {}

  Status run_one(Task& task) noexcept {
    // A code that was moved from has no coefficients.
    if (task.code == nullptr || task.code->coefficients().empty()) return Status::invalid_argument;
    switch (task.kind()) {
      case Task::Kind::create:
        return create(*task.code, static_cast<Create&>(task));
      case Task::Kind::update:
        return update(*task.code, static_cast<Update&>(task));
      case Task::Kind::recover:
        return recover(*task.code, static_cast<Recover&>(task));
    }
    return Status::invalid_argument;
  }

  /// Updates of one stripe change the same blocks, and follow the task that created them.
  const void* sequence_key(const headrace::Task& task) const noexcept override {
    const std::span<const Buffer> redundancy = redundancy_of(static_cast<const Task&>(task));
    return redundancy.empty() ? nullptr : redundancy.front().data();
  }

  Chain output(const headrace::Task& any) const noexcept override {
    const auto& task = static_cast<const Task&>(any);
    if (task.kind() != Task::Kind::recover) return redundancy_of(task);
    const auto& recover = static_cast<const Recover&>(task);
    for (const std::size_t index : recover.missing) {
      if (!recover.blocks[index].empty()) return recover.blocks[index];
    }
    return {};
  }

 private:
  /// Empty for `Recover`.
  static std::span<const Buffer> redundancy_of(const Task& task) noexcept {
    if (task.kind() == Task::Kind::create) return static_cast<const Create&>(task).redundancy;
    if (task.kind() == Task::Kind::update) return static_cast<const Update&>(task).redundancy;
    return {};
  }

  Status create(const Code& code, const Create& task) const noexcept {
    if (task.data.size() != code.data_blocks() ||
        task.redundancy.size() != code.redundancy_blocks()) {
      return Status::invalid_argument;
    }
    Blocks blocks{device_, task.data.front().size_bytes()};
    for (const Buffer& block : task.data) blocks.read(block);
    for (const Buffer& block : task.redundancy) blocks.write(block);
    const Status status = blocks.status();
    if (status == Status::ok) blocks.encode(CodeAccess::tables(code));
    return status;
  }

  Status update(const Code& code, const Update& task) noexcept {
    if (task.index >= code.data_blocks() || task.redundancy.size() != code.redundancy_blocks()) {
      return Status::invalid_argument;
    }
    const std::size_t block_bytes = task.old_data.size_bytes();
    Blocks blocks{device_, block_bytes};
    blocks.read(task.old_data);
    blocks.read(task.new_data);
    for (const Buffer& block : task.redundancy) blocks.write(block);
    if (const Status status = blocks.status(); status != Status::ok) return status;

    // The code is linear, so adding in the difference does it, a cache-sized piece at a time.
    for (std::size_t offset = 0; offset < block_bytes; offset += difference_.size()) {
      const std::size_t bytes = std::min(difference_.size(), block_bytes - offset);
      const std::uint8_t* const before = blocks.inputs[0] + offset;
      std::transform(before, before + bytes, blocks.inputs[1] + offset, difference_.begin(),
                     std::bit_xor<std::uint8_t>{});
      ec_encode_data_update(static_cast<int>(bytes), static_cast<int>(code.data_blocks()),
                            blocks.output_count, static_cast<int>(task.index),
                            CodeAccess::tables(code), difference_.data(), blocks.outputs.data());
      for (int output = 0; output < blocks.output_count; ++output) blocks.outputs[output] += bytes;
    }
    return Status::ok;
  }

  Status recover(const Code& code, const Recover& task) noexcept {
    if (task.blocks.size() != code.data_blocks() + code.redundancy_blocks()) {
      return Status::invalid_argument;
    }
    Losses losses;
    for (const std::size_t index : task.missing) {
      if (index >= task.blocks.size() || losses.missing[index]) return Status::invalid_argument;
      losses.missing[index] = true;
      losses.wanted[index] = !task.blocks[index].empty();
    }
    if (task.missing.size() > code.redundancy_blocks()) return Status::too_many_erasures;

    std::size_t survivor = 0;
    while (losses.missing[survivor]) ++survivor;
    Blocks blocks{device_, task.blocks[survivor].size_bytes()};
    for (std::size_t index = 0; index < task.blocks.size(); ++index) {
      if (!losses.missing[index]) blocks.read(task.blocks[index]);
      if (losses.wanted[index]) blocks.write(task.blocks[index]);
    }
    const Status status = blocks.status();
    if (status != Status::ok || blocks.output_count == 0) return status;

    const Solver::Solution solution = solver_.solve(code, losses);
    if (solution.sources.empty()) return Status::too_many_erasures;
    blocks.input_count = 0;
    for (const std::uint8_t index : solution.sources) {
      blocks.inputs[blocks.input_count++] = address_of(task.blocks[index]);
    }
    blocks.encode(solution.tables);
    return Status::ok;
  }

  alignas(64) std::array<std::uint8_t, 8192> difference_{};
  Solver solver_;
  Device device_;
};

}  // namespace

Context::Context(Engine& engine, const Device& device, const Config& config)
    : TaskContext(engine, device, config.depth,
                  detail::make_host_executor(device, Capability::erasure,
                                             [&] { return std::make_unique<Worker>(device); })) {}

}  // namespace headrace::erasure
