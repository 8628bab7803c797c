#include "translator.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "tasks/destination.hpp"

namespace headrace::rdma {
namespace {

using Kind = Task::Kind;

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

/// A task was checked before it was posted, so few causes are left for each error.
Status status_of(ibv_wc_status status, Kind kind) noexcept {
  switch (status) {
    case IBV_WC_SUCCESS:
      return Status::ok;
    case IBV_WC_WR_FLUSH_ERR:
    case IBV_WC_RETRY_EXC_ERR:
      return Status::peer_gone;
    case IBV_WC_REM_ACCESS_ERR:
      return Status::stale_export;
    // Soft-RoCE gives the second of each pair for a message that does not fit.
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_LOC_QP_OP_ERR:
      return kind == Kind::receive ? Status::destination_too_small : Status::device_failed;
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
      return kind == Kind::send ? Status::destination_too_small : Status::device_failed;
    default:
      return Status::device_failed;
  }
}

}  // namespace

Translator::Translator(Device device, const Connection& connection, const QueueSizes& sizes)
    : device_(std::move(device)),
      connection_(connection),
      sizes_(sizes),
      results_(register_scratch(connection.domain(), sizes.sends * word_bytes,
                                IBV_ACCESS_LOCAL_WRITE)) {}

void Translator::add(const Region& region) {
  if (find(region.buffer(), region.access()) != nullptr) return;
  const bool writable = region.access() == Access::read_write;
  regions_.emplace_back(connection_.domain(), region, writable ? IBV_ACCESS_LOCAL_WRITE : 0);
}

const Registration* Translator::find(const Buffer& buffer, Access access) const noexcept {
  const auto found = std::ranges::find_if(regions_, [&](const Registration& candidate) {
    const std::size_t size_bytes = candidate.region().buffer().size_bytes();
    const std::uint64_t offset = address_of(buffer.data()) - address_of(candidate.data());
    return offset < size_bytes && buffer.size_bytes() <= size_bytes - offset &&
           access <= candidate.region().access();
  });
  return found == regions_.end() ? nullptr : &*found;
}

template <typename Request>
Status Translator::gather(const Chain& chain, Access access, Request& request) const noexcept {
  if (const Status status = chain.check(device_, access); status != Status::ok) return status;
  if (chain.size_bytes() > std::min(max_bytes, domain().max_message_bytes())) {
    return Status::too_large;
  }
  for (const Buffer& segment : chain.segments()) {
    if (segment.empty()) continue;
    const Registration* const region = find(segment, access);
    if (region == nullptr) return Status::not_registered;
    if (request.num_sge == static_cast<int>(sizes_.segments)) return Status::too_large;
    request.sg_list[request.num_sge++] = region->piece(segment.data(), segment.size_bytes());
  }
  const bool collides = access == Access::read_write && detail::segments_collide(chain);
  return collides ? Status::invalid_argument : Status::ok;
}

template <typename Target>
Status Translator::aim(const Remote& remote, std::size_t bytes, bool Permissions::* needed,
                       Target& target) const noexcept {
  const auto range = ExportedRange::unseal(remote.descriptor, connection_.peer().identity);
  if (!range) return Status::forged_export;
  if (!(range->permissions.*needed)) return Status::access_denied;
  if (remote.offset > range->size_bytes || bytes > range->size_bytes - remote.offset) {
    return Status::out_of_bounds;
  }
  target.remote_addr = range->address + remote.offset;
  target.rkey = range->key;
  return Status::ok;
}

Status Translator::describe(Task& task, ibv_recv_wr& request) const noexcept {
  request.wr_id = address_of(&task);
  auto& receive = static_cast<Receive&>(task);
  receive.message_bytes = 0;
  receive.immediate.reset();
  receive.written_bytes.reset();
  return gather(receive.destination, Access::read_write, request);
}

Status Translator::describe(const Task& task, ibv_send_wr& request) noexcept {
  request.wr_id = address_of(&task);
  request.send_flags = IBV_SEND_SIGNALED;
  switch (task.kind()) {
    case Kind::read:
      return describe_read(static_cast<const Read&>(task), request);
    case Kind::write:
      return describe_write(static_cast<const Write&>(task), request);
    case Kind::send:
      return describe_send(static_cast<const Send&>(task), request);
    default:
      return describe_atomic(static_cast<const Atomic&>(task), request);
  }
}

Status Translator::describe_read(const Read& read, ibv_send_wr& request) const noexcept {
  request.opcode = IBV_WR_RDMA_READ;
  const Status status = gather(read.destination, Access::read_write, request);
  if (status != Status::ok) return status;
  if (request.num_sge > std::max(domain().limits().max_sge_rd, 1)) return Status::too_large;
  return aim(read.source, read.destination.size_bytes(), &Permissions::read, request.wr.rdma);
}

Status Translator::describe_write(const Write& write, ibv_send_wr& request) const noexcept {
  request.opcode = write.immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
  request.imm_data = htobe32(write.immediate.value_or(0));
  const Status status = gather(write.source, Access::read_only, request);
  if (status != Status::ok) return status;
  return aim(write.destination, write.source.size_bytes(), &Permissions::write, request.wr.rdma);
}

Status Translator::describe_send(const Send& send, ibv_send_wr& request) const noexcept {
  request.opcode = send.immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
  request.imm_data = htobe32(send.immediate.value_or(0));
  return gather(send.source, Access::read_only, request);
}

Status Translator::describe_atomic(const Atomic& atomic, ibv_send_wr& request) noexcept {
  auto& target = request.wr.atomic;
  const Status status = aim(atomic.word, word_bytes, &Permissions::atomic, target);
  if (status != Status::ok) return status;
  if (target.remote_addr % word_bytes != 0) return Status::misaligned;
  if (domain().limits().atomic_cap == IBV_ATOMIC_NONE) return Status::invalid_argument;
  if (atomic.kind() == Kind::fetch_add) {
    request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
    target.compare_add = static_cast<const FetchAdd&>(atomic).addend;
  } else {
    request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
    target.compare_add = static_cast<const CompareSwap&>(atomic).expected;
    target.swap = static_cast<const CompareSwap&>(atomic).desired;
  }
  request.sg_list[request.num_sge++] = results_.piece(result(atomics_posted_++), word_bytes);
  return Status::ok;
}

std::byte* Translator::result(std::uint64_t number) const noexcept {
  return results_.data() + number % sizes_.sends * word_bytes;
}

void Translator::complete(const ibv_wc& completion) noexcept {
  Task& task = *reinterpret_cast<Task*>(completion.wr_id);
  const Status status = status_of(completion.status, task.kind());
  detail::Executor::set_outcome(task,
                                status == Status::ok ? take_result(task, completion) : status);
}

Status Translator::take_result(Task& task, const ibv_wc& completion) noexcept {
  if (task.kind() == Kind::compare_swap || task.kind() == Kind::fetch_add) {
    std::memcpy(&static_cast<Atomic&>(task).previous, result(atomics_completed_++), word_bytes);
  } else if (task.kind() == Kind::receive) {
    auto& receive = static_cast<Receive&>(task);
    if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      receive.written_bytes = completion.byte_len;
    } else {
      receive.message_bytes = completion.byte_len;
    }
    if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0)
      receive.immediate = be32toh(completion.imm_data);
  }
  return Status::ok;
}

}  // namespace headrace::rdma
