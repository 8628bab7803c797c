#include <xxhash.h>

#include <utility>

#include "core/chain_walk.hpp"
#include "core/host_executor.hpp"
#include "headrace/tasks/compress.hpp"
#include "tasks/compress/deflate.hpp"
#include "tasks/compress/lz4_frame.hpp"
#include "tasks/compress/zstd.hpp"

namespace headrace::compress {
namespace {

Checksums checksums_of(Input data, WantedChecksums wanted) noexcept {
  return {.crc32 = wanted.crc32 ? libdeflate_crc32(0, data.data(), data.size()) : 0,
          .adler32 = wanted.adler32 ? libdeflate_adler32(1, data.data(), data.size()) : 0,
          .xxh32 = wanted.xxh32 ? XXH32(data.data(), data.size(), 0) : 0};
}

class Worker final : public detail::HostWorkerOf<Worker, Task> {
 public:
  Worker(Device device, const Config& config)
      : device_(std::move(device)),
        deflate_(config.deflate_level),
        lz4_(config.lz4_level),
        zstd_(config.zstd_level) {}

  Status run_one(Task& task) noexcept {
    task.written_bytes = 0;
    task.checksums = {};
    if (const Status status = check(task); status != Status::ok) return status;

    const Input source = memory_of(task.source);
    const Output destination = memory_of(task.destination);
    const bool compressing = task.kind() == Task::Kind::compress;
    const Written written =
        compressing ? compress(task, source, destination) : decompress(task, source, destination);
    if (!written) return written.status;
    task.written_bytes = written.bytes;
    task.checksums =
        checksums_of(compressing ? source : destination.first(written.bytes), task.wanted);
    return Status::ok;
  }

  Chain output(const headrace::Task& task) const noexcept override {
    return static_cast<const Task&>(task).result();
  }

 private:
  Status check(const Task& task) const noexcept {
    Status status = task.source.check(device_, Access::read_only);
    if (status == Status::ok) status = task.destination.check(device_, Access::read_write);
    if (status != Status::ok) return status;
    return detail::overlap(task.source, task.destination) ? Status::invalid_argument : Status::ok;
  }

  /// Never null, which some codecs take for an error even with a size of 0.
  Output memory_of(const Buffer& buffer) noexcept {
    return {buffer.empty() ? &nothing_ : buffer.data(), buffer.size_bytes()};
  }

  Written compress(const Task& task, Input source, Output destination) noexcept {
    switch (task.format) {
      case Format::deflate:
      case Format::zlib:
      case Format::gzip:
        return deflate_.compress(task.format, source, destination);
      case Format::lz4_block:
        return lz4_.encode(source, destination);
      case Format::lz4_frame:
        return write_lz4_frame(lz4_, task.lz4, source, destination);
      case Format::lz4_stream:
        return write_lz4_stream(lz4_, task.lz4, source, destination);
      case Format::zstd:
        return zstd_.compress(source, destination);
    }
    return Status::invalid_argument;
  }

  Written decompress(const Task& task, Input source, Output destination) noexcept {
    switch (task.format) {
      case Format::deflate:
      case Format::zlib:
      case Format::gzip:
        return deflate_.decompress(task.format, source, destination);
      case Format::lz4_block:
        return decode_lz4_block(source, destination);
      case Format::lz4_frame:
        return read_lz4_frames(source, destination);
      case Format::lz4_stream:
        return read_lz4_stream(task.lz4, source, destination);
      case Format::zstd:
        return zstd_.decompress(source, destination);
    }
    return Status::invalid_argument;
  }

  Device device_;
  DeflateCodec deflate_;
  Lz4Encoder lz4_;
  ZstdCodec zstd_;
  std::byte nothing_{};
};

}  // namespace

std::size_t max_compressed_bytes(Format format, std::size_t source_bytes) noexcept {
  switch (format) {
    case Format::deflate:
    case Format::zlib:
    case Format::gzip:
      return DeflateCodec::bound(format, source_bytes);
    case Format::lz4_block:
      return Lz4Encoder::bound(source_bytes);
    case Format::lz4_frame:
      return lz4_frame_bound(source_bytes);
    case Format::lz4_stream:
      return lz4_stream_bound(source_bytes);
    case Format::zstd:
      return ZstdCodec::bound(source_bytes);
  }
  return 0;
}

Context::Context(Engine& engine, const Device& device, const Config& config)
    : TaskContext(engine, device, config.depth,
                  detail::make_host_executor(device, Capability::compress, [&] {
                    return std::make_unique<Worker>(device, config);
                  })) {}

}  // namespace headrace::compress
