#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "headrace/net/tx_queue.hpp"

namespace headrace::net {

/// A queue whose packets the kernel copies: it has one batch of frames, lent again once that has
/// gone.
class BatchTx : public TxQueue {
 public:
  Acquired acquire(std::span<Frame> frames) noexcept final {
    if (const Status status = push_pending(); status != Status::ok) return {status};
    const std::size_t count = std::min(frames.size(), memory_.size() / stride_);
    for (std::size_t index = 0; index < count; ++index) {
      frames[index] = Frame{memory_}.subspan(index * stride_, stride_).subspan(headroom_bytes_);
    }
    return {count != 0 ? Status::ok : Status::again, count};
  }

  void send(std::span<const Frame> frames) noexcept final {
    if (state() != ContextState::running || status_ != Status::ok) return;
    stage(frames);
    status_ = push();
  }

  Status flush() noexcept override {
    send({});
    return push_pending();
  }

 protected:
  /// The frames lie end to end, each after `headroom_bytes` of the transport's own.
  BatchTx(Engine& engine, std::size_t frames, std::size_t packet_bytes, std::size_t headroom_bytes)
      : TxQueue(engine),
        headroom_bytes_(headroom_bytes),
        stride_(headroom_bytes + packet_bytes),
        memory_(frames * stride_) {}

  Clock::time_point prepare_to_sleep() noexcept override {
    return status_ == Status::again ? wake_when_writable(descriptor()) : never;
  }

  void halt() noexcept override {
    if (status_ == Status::again) status_ = Status::ok;
  }

  /// Replaces the batch, which may be empty.
  virtual void stage(std::span<const Frame> frames) noexcept = 0;
  /// Passes on what it can of the batch: `ok` if that was the last, `again` or `io_failed`.
  virtual Status push() noexcept = 0;
  /// What `push()` waits for.
  virtual int descriptor() const noexcept = 0;

 private:
  Status push_pending() noexcept {
    if (state() != ContextState::running) return Status::not_running;
    if (status_ == Status::again) status_ = push();
    return status_;
  }

  std::size_t progress() final {
    return status_ == Status::again && push_pending() != Status::again ? 1 : 0;
  }

  std::size_t headroom_bytes_;
  std::size_t stride_;
  std::vector<std::byte> memory_;
  Status status_ = Status::ok;
};

}  // namespace headrace::net
