#include "headrace/tasks/compress.hpp"

#include <fmt/format.h>

#include <array>

#include "bench/coding.hpp"
#include "bench/steps/reference_decoders.hpp"
#include "bench/steps/steps.hpp"
#include "bench/steps/task_stage.hpp"
#include "core/text.hpp"

namespace headrace::bench {
namespace {

using compress::Format;

constexpr std::string_view compress_name = "compress::compress";
constexpr std::string_view decompress_name = "compress::decompress";

struct NamedFormat {
  std::string_view name;
  Format format;
};

constexpr auto formats = std::to_array<NamedFormat>({{"deflate", Format::deflate},
                                                     {"zlib", Format::zlib},
                                                     {"gzip", Format::gzip},
                                                     {"lz4", Format::lz4_block},
                                                     {"lz4_block", Format::lz4_block},
                                                     {"lz4_stream", Format::lz4_stream},
                                                     {"lz4_frame", Format::lz4_frame},
                                                     {"zstd", Format::zstd}});

template <typename Task>
struct CodecSlot {
  CodecSlot(Format format, compress::Lz4Options lz4) {
    task.format = format;
    task.lz4 = lz4;
  }

  void bind(const Job& job) noexcept {
    task.source = job.input;
    task.destination = job.room;
  }
  std::size_t written_bytes() const noexcept { return task.written_bytes; }

  Task task;
};

/// The level is one attribute, so that it can be swept whatever the format.
compress::Config config_of(const NamedFormat& named, std::int64_t level) {
  compress::Config config;
  if (level == 0) return config;
  const bool zstd = named.format == Format::zstd;
  if (!zstd && level > 12) {
    throw SetupError(
        fmt::format("compress.level cannot be {} for {}; choose 1 to 12", level, named.name));
  }
  (zstd                            ? config.zstd_level
   : named.name.starts_with("lz4") ? config.lz4_level
                                   : config.deflate_level) = static_cast<int>(level);
  return config;
}

class CodecStep final : public Step, private Coding {
 public:
  CodecStep(const Point& point, bool decompresses)
      : point_(point),
        decompresses_(decompresses),
        named_(*std::ranges::find(formats, point.attributes.text("compress.algorithm"),
                                  &NamedFormat::name)),
        lz4_{point.attributes.boolean("compress.algorithm.has_block_checksum"),
             !point.attributes.boolean("compress.algorithm.are_blocks_independent")},
        config_(config_of(named_, point.attributes.integer("compress.level"))),
        plain_files_(decompresses && point.attributes.boolean("compress.plain_files")) {}

  const Coding* coding() const noexcept override { return this; }

  void prepare(jobs::Messages& messages) override {
    if (point_.options.provider != DataProvider::random_data || point_.has_source) return;
    messages.warn(
        "random data does not compress, so this times the codec's shortcut for such data; try "
        "--data-provider compressible-data, or a file");
  }

  std::unique_ptr<Stage> open(const StageSetup& setup) override {
    return decompresses_ ? open_as<compress::Decompress>(decompress_name, setup)
                         : open_as<compress::Compress>(compress_name, setup);
  }

  std::optional<bool> check(std::size_t /*job*/, ByteView input, ByteView output) const override {
    const auto [plain, encoded] =
        decompresses_ ? std::pair{output, input} : std::pair{input, output};
    const auto decoded = reference_decompress(named_.format, lz4_, encoded, plain.size());
    return decoded && same_bytes(*decoded, plain);
  }

 private:
  template <typename Task>
  std::unique_ptr<Stage> open_as(std::string_view name, const StageSetup& setup) const {
    return std::make_unique<TaskStage<compress::Context, CodecSlot<Task>>>(
        name, setup, point_.device, config_, named_.format, lz4_);
  }

  bool decodes() const noexcept override { return decompresses_; }
  std::string_view encoder() const noexcept override { return compress_name; }
  std::size_t encoded_bytes(std::size_t plain_bytes) const noexcept override {
    return compress::max_compressed_bytes(named_.format, plain_bytes);
  }

  Bytes encode(std::size_t /*job*/, ByteView plain) const override {
    const Device cpu = open_device("cpu");  // Never the fault device.
    Bytes memory(plain.begin(), plain.end());
    memory.resize(plain.size() + encoded_bytes(plain.size()));
    const Region region{memory, cpu};
    Engine engine;
    compress::Context context{engine, cpu, config_};
    compress::Compress task{named_.format, region.buffer(0, plain.size()),
                            region.buffer(plain.size(), memory.size() - plain.size())};
    task.lz4 = lz4_;
    context.submit(task);
    engine.run_until([&] { return task.done(); });
    if (task.status() != Status::ok) {
      throw Error(fmt::format("cannot compress the input: {}", to_string(task.status())));
    }
    return {task.destination.data(), task.destination.data() + task.written_bytes};
  }

  bool files_are_encoded() const noexcept override { return !plain_files_; }

  std::size_t decoded_bytes(ByteView encoded, std::size_t most_bytes) const override {
    if (const auto plain = reference_decompress(named_.format, lz4_, encoded, most_bytes)) {
      return plain->size();
    }
    throw SetupError(fmt::format(
        "it is not whole {} data of up to {}; check compress.algorithm and --uniform-job-size, or "
        "have it compressed for you with -a compress.plain_files=true",
        named_.name, detail::format_size(most_bytes)));
  }

  const Point& point_;
  bool decompresses_;
  NamedFormat named_;
  compress::Lz4Options lz4_;
  compress::Config config_;
  bool plain_files_;
};

StepType codec_step(std::string_view name, std::string help) {
  std::vector<std::string> names(formats.size());
  std::ranges::transform(formats, names.begin(), &NamedFormat::name);
  return {.name = std::string{name},
          .help = std::move(help),
          .capability = Capability::compress,
          .attributes = {Attribute::choice("compress.algorithm", names, "The format"),
                         Attribute::boolean("compress.algorithm.has_block_checksum", false,
                                            "Each LZ4 block has a checksum"),
                         Attribute::boolean("compress.algorithm.are_blocks_independent", true,
                                            "No LZ4 block refers to an earlier one"),
                         Attribute::integer("compress.level", 0, 0, 22,
                                            "0 for the format's usual; above 12 only for zstd")},
          .make = [name](const Point& point) {
            return std::make_unique<CodecStep>(point, name == decompress_name);
          }};
}

}  // namespace

std::vector<StepType> compress_steps() {
  std::vector steps{codec_step(compress_name, "Compresses each job"),
                    codec_step(decompress_name, "Decompresses each job")};
  steps.back().attributes.push_back(Attribute::boolean(
      "compress.plain_files", false, "The files for decompress are to be compressed first"));
  return steps;
}

}  // namespace headrace::bench
