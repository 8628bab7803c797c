#include "headrace/tasks/erasure.hpp"

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "bench/job_pool.hpp"
#include "bench/steps/steps.hpp"
#include "bench/steps/task_stage.hpp"

namespace headrace::bench {
namespace {

using erasure::Code;
using erasure::Matrix;
using Kind = erasure::Task::Kind;

constexpr std::array<std::string_view, 3> names{"ec::create", "ec::update", "ec::recover"};

std::string_view name_of(Kind kind) noexcept { return names[static_cast<std::size_t>(kind)]; }

/// The product in GF(256), a bit at a time.
unsigned multiply(unsigned one, unsigned other) noexcept {
  unsigned product = 0;
  for (; other != 0; other >>= 1) {
    if ((other & 1) != 0) product ^= one;
    one = one << 1 ^ ((one & 0x80) != 0 ? 0x11D : 0);
  }
  return product;
}

unsigned power(unsigned base, std::size_t exponent) noexcept {
  unsigned result = 1;
  for (; exponent != 0; exponent >>= 1, base = multiply(base, base)) {
    if ((exponent & 1) != 0) result = multiply(result, base);
  }
  return result;
}

void add_product(Bytes& sum, unsigned coefficient, ByteView block) noexcept {
  std::array<std::byte, 256> products;
  for (unsigned value = 0; value < products.size(); ++value) {
    products[value] = static_cast<std::byte>(multiply(value, coefficient));
  }
  for (std::size_t at = 0; at < sum.size(); ++at) {
    sum[at] ^= products[std::to_integer<std::size_t>(block[at])];
  }
}

/// How many blocks a job has going in and coming out.
struct Shape {
  Kind kind;
  std::size_t in = 0;
  std::size_t out = 0;

  std::size_t block_bytes(std::size_t input_bytes) const {
    if (input_bytes != 0 && input_bytes % in == 0) return input_bytes / in;
    throw SetupError(fmt::format("{} cannot cut {} bytes into {} equal blocks; give it a multiple",
                                 name_of(kind), input_bytes, in));
  }
};

void cut(const Buffer& buffer, std::size_t block_bytes, std::span<Buffer> blocks) {
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    blocks[index] = buffer.slice(index * block_bytes, block_bytes);
  }
}

/// What the three kinds of slot share.
struct Blocks {
  Blocks(const Shape& with, std::size_t count) : shape(with), list(count) {}

  std::size_t written_bytes() const noexcept { return shape.out * block_bytes; }

  Shape shape;
  std::vector<Buffer> list;
  std::size_t block_bytes = 0;
};

struct CreateSlot : Blocks {
  CreateSlot(const Code& code, const Shape& with) : Blocks(with, with.in + with.out) {
    task.code = &code;
  }

  void bind(const Job& job) {
    block_bytes = shape.block_bytes(job.input.size_bytes());
    cut(job.input, block_bytes, std::span{list}.first(shape.in));
    cut(job.room, block_bytes, std::span{list}.last(shape.out));
    task.data = std::span{list}.first(shape.in);
    task.redundancy = std::span{list}.last(shape.out);
  }

  erasure::Create task;
};

/// The first `shape.out` data blocks are lost, and the job holds the others and then as many
/// redundancy blocks. Any bytes are what is left of some stripe, so no input needs to be made.
struct RecoverSlot : Blocks {
  RecoverSlot(const Code& code, const Shape& with)
      : Blocks(with, with.in + code.redundancy_blocks()), missing(code.redundancy_blocks()) {
    task.code = &code;
    // The redundancy blocks that the job does not hold are missing too, and are not rebuilt.
    for (std::size_t index = 0; index < missing.size(); ++index) {
      missing[index] = index < shape.out ? index : shape.in + index;
    }
  }

  void bind(const Job& job) {
    block_bytes = shape.block_bytes(job.input.size_bytes());
    cut(job.room, block_bytes, std::span{list}.first(shape.out));
    cut(job.input, block_bytes, std::span{list}.subspan(shape.out, shape.in));
    task.blocks = list;
    task.missing = missing;
  }

  std::vector<std::size_t> missing;
  erasure::Recover task;
};

/// The job holds two versions of a data block, and each pass changes the stripe from one to the
/// other. Two passes would undo each other and hide a step that did nothing, so the first changes
/// it from a third version, of zeros.
struct UpdateSlot : Blocks {
  UpdateSlot(const Code& code, const Shape& with, const Buffer& zero_bytes)
      : Blocks(with, with.out), zeros(zero_bytes) {
    task.code = &code;
  }

  void bind(const Job& job) {
    block_bytes = shape.block_bytes(job.input.size_bytes());
    cut(job.input, block_bytes, versions);
    cut(job.room, block_bytes, list);
    task.redundancy = list;
    task.index = job.index % task.code->data_blocks();
  }

  void next_pass() {
    task.old_data = passes == 0 ? zeros.slice(0, block_bytes) : versions[(passes - 1) % 2];
    task.new_data = versions[passes++ % 2];
  }

  Buffer zeros;
  std::array<Buffer, 2> versions;
  std::uint64_t passes = 0;
  erasure::Update task;
};

class UpdateStage final : public TaskStage<erasure::Context, UpdateSlot> {
 public:
  UpdateStage(const StageSetup& setup, const Device& device, const Code& code, const Shape& shape,
              Region zeros)
      : TaskStage(name_of(shape.kind), setup, device, erasure::Config{}, code, shape,
                  zeros.buffer()),
        zeros_(std::move(zeros)) {}
  ~UpdateStage() override { context().stop(); }

  void warmed_up() override {
    for (UpdateSlot& slot : slots()) slot.passes = 0;
  }

 private:
  Region zeros_;
};

Shape shape_of(Kind kind, const Point& point) {
  const std::size_t data = point.attributes.count("ec.data_block_count");
  const std::size_t redundancy = point.attributes.count("ec.redundancy_block_count");
  if (kind != Kind::recover) return {kind, kind == Kind::update ? 2 : data, redundancy};
  const std::size_t most = std::min(data, redundancy);
  const std::size_t lost = point.attributes.count("ec.lost_block_count");
  if (lost > most) {
    throw SetupError(fmt::format(
        "ec.lost_block_count cannot be {}, with {} data and {} redundancy blocks; choose 1 to {}",
        lost, data, redundancy, most));
  }
  return {kind, data, lost == 0 ? most : lost};
}

class ErasureStep final : public Step {
 public:
  ErasureStep(const Point& point, Kind kind)
      : point_(point),
        matrix_(point.attributes.text("ec.matrix_type") == "cauchy" ? Matrix::cauchy
                                                                    : Matrix::vandermonde),
        code_(point.attributes.count("ec.data_block_count"),
              point.attributes.count("ec.redundancy_block_count"), matrix_),
        shape_(shape_of(kind, point)) {}

  std::size_t room_bytes(std::size_t input_bytes) const override {
    return shape_.out * shape_.block_bytes(input_bytes);
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    if (shape_.kind == Kind::create) return open_as<CreateSlot>(setup);
    if (shape_.kind == Kind::recover) return open_as<RecoverSlot>(setup);
    return std::make_unique<UpdateStage>(
        setup, point_.device, code_, shape_,
        Region::allocate(shape_.block_bytes(setup.input_bytes), point_.device, MemoryKind::host));
  }

  std::optional<bool> check(std::size_t job, ByteView input, ByteView output) const override {
    const std::size_t block_bytes = shape_.block_bytes(input.size());
    if (output.size() != shape_.out * block_bytes) return false;
    if (shape_.kind == Kind::create) return is_redundancy(output, input);
    if (shape_.kind == Kind::recover) {
      Bytes data(output.begin(), output.end());
      data.insert(data.end(), input.data(), input.data() + input.size() - output.size());
      return is_redundancy(input.last(output.size()), data);
    }
    if (point_.has_source) return std::nullopt;  // The output then depends on every pass.
    const std::size_t changed = job % code_.data_blocks();
    return is_update(output, changed, input.first(block_bytes)) ||
           is_update(output, changed, input.last(block_bytes));
  }

 private:
  template <typename Slot>
  std::unique_ptr<Stage> open_as(const StageSetup& setup) const {
    return std::make_unique<TaskStage<erasure::Context, Slot>>(
        name_of(shape_.kind), setup, point_.device, erasure::Config{}, code_, shape_);
  }

  /// From the matrix's definition, and not from the code's own tables.
  unsigned coefficient(std::size_t row, std::size_t column) const noexcept {
    if (matrix_ == Matrix::vandermonde) return power(2, row * column);
    return power(static_cast<unsigned>((code_.data_blocks() + row) ^ column), 254);
  }

  /// Whether `rows` are the first redundancy blocks of `data`.
  bool is_redundancy(ByteView rows, ByteView data) const {
    const std::size_t block_bytes = data.size() / code_.data_blocks();
    for (std::size_t row = 0; row < shape_.out; ++row) {
      Bytes sum(block_bytes);
      for (std::size_t column = 0; column < code_.data_blocks(); ++column) {
        add_product(sum, coefficient(row, column), data.subspan(column * block_bytes));
      }
      if (!same_bytes(sum, rows.subspan(row * block_bytes, block_bytes))) return false;
    }
    return true;
  }

  /// Whether `rows` are the poison, after data block `changed` went from zeros to `block`.
  bool is_update(ByteView rows, std::size_t changed, ByteView block) const {
    for (std::size_t row = 0; row < shape_.out; ++row) {
      Bytes sum(block.size(), poison_byte);
      add_product(sum, coefficient(row, changed), block);
      if (!same_bytes(sum, rows.subspan(row * block.size(), block.size()))) return false;
    }
    return true;
  }

  const Point& point_;
  Matrix matrix_;
  Code code_;
  Shape shape_;
};

constexpr std::int64_t most_blocks = erasure::max_blocks - 1;

StepType erasure_step(Kind kind, std::string help) {
  return {
      .name = std::string{name_of(kind)},
      .help = std::move(help),
      .capability = Capability::erasure,
      .attributes = {Attribute::integer("ec.data_block_count", 4, 1, most_blocks,
                                        "Data blocks in a stripe"),
                     Attribute::integer("ec.redundancy_block_count", 2, 1, most_blocks,
                                        "Redundancy blocks in a stripe"),
                     Attribute::choice("ec.matrix_type", {"cauchy", "vandermonde"},
                                       "The code's matrix")},
      .make = [kind](const Point& point) { return std::make_unique<ErasureStep>(point, kind); }};
}

}  // namespace

std::vector<StepType> erasure_steps() {
  std::vector steps{
      erasure_step(Kind::create, "Cuts each job into data blocks, and writes their redundancy"),
      erasure_step(Kind::update, "Updates the redundancy: each job is a block, old and new"),
      erasure_step(Kind::recover, "Rebuilds lost data blocks from the blocks of each job")};
  steps.back().attributes.push_back(Attribute::integer(
      "ec.lost_block_count", 0, 0, most_blocks, "Data blocks to recover, or 0 for the most"));
  return steps;
}

}  // namespace headrace::bench
