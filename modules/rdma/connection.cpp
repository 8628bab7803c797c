#include "connection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace headrace::rdma {
namespace {

using namespace std::chrono_literals;

constexpr auto look_interval = 1ms;
constexpr auto probe_interval = 2s;
constexpr std::uint64_t probe_id = std::numeric_limits<std::uint64_t>::max();
/// So that a flood of requests cannot hold up the engine, or fill the report.
constexpr std::size_t max_events_per_look = 16;
constexpr std::size_t max_refusals_told = 8;

// In InfiniBand's own codes.
constexpr int rejected_no_listener = 8;
constexpr std::uint8_t most_retries = 7;  // For a receiver that is not ready: no limit.
constexpr std::uint8_t not_ready_wait_640_us = 12;

/// Reads and atomics in flight each way.
std::uint8_t read_depth(int device_limit) noexcept {
  return static_cast<std::uint8_t>(std::min(device_limit, 16));
}

Verdict judge(const std::optional<Greeting>& request, const Greeting& own, bool taken) noexcept {
  if (!request || request->verdict != Verdict::request) return Verdict::stranger;
  if (request->service != own.service) return Verdict::other_service;
  if (request->message_bytes > own.message_bytes) return Verdict::too_large;
  return taken ? Verdict::busy : Verdict::accepted;
}

/// In words that serve at both ends.
std::string explain(Verdict verdict, std::uint32_t message_bytes, std::uint32_t buffer_bytes) {
  switch (verdict) {
    case Verdict::other_service:
      return "one end is a stream of packets and the other runs RDMA tasks; check the port";
    case Verdict::too_large:
      return fmt::format(
          "the sender's messages have {0} bytes and the receiver's buffers {1}; give both ends one "
          "layout, or add ?message={0} to the receiver's URI",
          message_bytes, buffer_bytes);
    case Verdict::busy:
      return "the listener takes one peer, and has one; start another on another port";
    case Verdict::failed:
      return "the listener could not set up its end; see its own message";
    default:
      return fmt::format(
          "the other end does not speak version {} of headrace's protocol; check the port, and "
          "`headrace --version` at both ends",
          protocol_version);
  }
}

std::string explain(ibv_wc_status status) {
  if (status == IBV_WC_RETRY_EXC_ERR) {
    return "the other end has stopped answering; check that its machine is up, and the link and "
           "its MTU at both ends (`rdma link`, `ip link`)";
  }
  return fmt::format(
      "the connection broke ({}), as it does when a link goes or a request is too large or not "
      "allowed; see `rdma link`, the other end's message and `sudo dmesg`",
      ::ibv_wc_status_str(status));
}

}  // namespace

Connection::Connection(const Address& address) : address_(address) { find_device(); }

void Connection::find_device() {
  events_ = open_event_channel(address_);
  Bound bound = address_.listens ? listen_at(*events_, address_) : find_route(*events_, address_);
  if (!domain_) domain_ = std::make_shared<Domain>(*bound.verbs, bound.port);
  if (bound.verbs != domain_->verbs()) {
    throw SetupError(fmt::format("cannot start {} again: it has moved from {} to {}; open it anew",
                                 address_.text(), domain_->name(), bound.verbs->device->name));
  }
  if (address_.listens) address_.server = to_socket_address(bound.id->route.addr.src_storage);
  (address_.listens ? listener_ : id_) = std::move(bound.id);
}

void Connection::open(const Greeting& own, const QueueSizes& sizes) try {
  if (!events_) find_device();
  own_ = own;
  own_.verdict = address_.listens ? Verdict::accepted : Verdict::request;
  sizes_ = sizes;
  ++sizes_.sends;  // For the probe.
  failure_.clear();
  phase_ = Phase::waiting;
  if (address_.listens) return;
  queues_.emplace(*domain_, *id_, sizes_);
  const Greeting::Bytes greeting = own_.encode();
  rdma_conn_param request = parameters(greeting);
  if (::rdma_connect(id_.get(), &request) != 0) domain_->fail("ask for a connection");
} catch (...) {
  close();
  throw;
}

// A stream has credits, so a receiver that is not ready is a fault there.
rdma_conn_param Connection::parameters(const Greeting::Bytes& greeting) const noexcept {
  return {.private_data = greeting.data(),
          .private_data_len = sizeof greeting,
          .responder_resources = read_depth(domain_->limits().max_qp_rd_atom),
          .initiator_depth = read_depth(domain_->limits().max_qp_init_rd_atom),
          .retry_count = most_retries,
          .rnr_retry_count = own_.service == Service::tasks ? most_retries : std::uint8_t{0}};
}

void Connection::drop_peer() noexcept {
  if (phase_ == Phase::connected) ::rdma_disconnect(id_.get());
  queues_.reset();
  id_.reset();
}

void Connection::close() noexcept {
  drop_peer();
  listener_.reset();
  events_.reset();
  phase_ = Phase::closed;
}

void Connection::end(std::string why) noexcept {
  if (phase_ == Phase::ended || phase_ == Phase::closed) return;
  if (queues_) ::rdma_disconnect(id_.get());
  failure_ = std::move(why);
  phase_ = Phase::ended;
}

// An identifier cannot be destroyed before its events are acknowledged, so they are copied.
std::optional<Connection::Event> Connection::next_event() noexcept {
  rdma_cm_event* event = nullptr;
  if (::rdma_get_cm_event(events_.get(), &event) != 0) return std::nullopt;
  const rdma_conn_param& offer = event->param.conn;
  const Event copy{event->event, event->id, event->status, offer,
                   Greeting::decode({static_cast<const std::byte*>(offer.private_data),
                                     offer.private_data_len})};
  ::rdma_ack_cm_event(event);
  return copy;
}

std::size_t Connection::handle_events() noexcept {
  if (phase_ == Phase::connected) {
    const Clock::time_point now = Clock::now();
    if (now < next_look_) return 0;
    next_look_ = now + look_interval;
    probe(now);
  }
  std::size_t count = 0;
  for (; count < max_events_per_look; ++count) {
    if (phase_ == Phase::ended || phase_ == Phase::closed) break;
    const std::optional<Event> event = next_event();
    if (!event) break;
    try {
      handle(*event);
    } catch (const std::exception& error) {
      end(error.what());
    }
  }
  return count;
}

void Connection::handle(const Event& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_CONNECT_REQUEST:
      return handle_request(event);
    case RDMA_CM_EVENT_ESTABLISHED:
      return handle_established(event);
    case RDMA_CM_EVENT_DISCONNECTED:
      return end("the other end has closed the connection, or died; see its own message");
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return end(fmt::format("the device {} was removed; see `sudo dmesg`", domain_->name()));
    case RDMA_CM_EVENT_REJECTED:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_CONNECT_ERROR:
      break;
    default:
      return;
  }
  // A peer that gave up half way has sent nothing, so the listener waits for another.
  if (address_.listens && phase_ == Phase::waiting) return drop_peer();
  if (event.type != RDMA_CM_EVENT_REJECTED) return end(explain(IBV_WC_RETRY_EXC_ERR));
  if (event.greeting) {
    return end("it refused, since " +
               explain(event.greeting->verdict, own_.message_bytes, event.greeting->message_bytes));
  }
  end(event.status == rejected_no_listener || event.status == -ECONNREFUSED
          ? "nobody is listening there; start the other end first, and check the port"
          : fmt::format("it refused with reason {}: its listener has ended, or is another program; "
                        "check the port",
                        event.status));
}

void Connection::handle_request(const Event& event) {
  Id id{event.id};
  const Verdict verdict = judge(event.greeting, own_, id_ != nullptr);
  if (verdict == Verdict::accepted) return accept(event, id);
  reject(*id, verdict);
  if (++refused_ > max_refusals_told) return;
  refusals_.push_back(fmt::format(
      "refused a connection from {}, since {}",
      to_socket_address(id->route.addr.dst_storage).text(),
      explain(verdict, event.greeting ? event.greeting->message_bytes : 0, own_.message_bytes)));
}

void Connection::reject(rdma_cm_id& id, Verdict verdict) const noexcept {
  const Greeting::Bytes answer = Greeting{own_.service, verdict, own_.message_bytes}.encode();
  ::rdma_reject(&id, answer.data(), sizeof answer);
}

void Connection::accept(const Event& event, Id& id) {
  try {
    queues_.emplace(*domain_, *id, sizes_);
  } catch (const SetupError&) {
    reject(*id, Verdict::failed);
    throw;
  }
  id_ = std::move(id);
  peer_ = *event.greeting;
  own_address_ = to_socket_address(id_->route.addr.src_storage);
  peer_address_ = to_socket_address(id_->route.addr.dst_storage);
  const Greeting::Bytes greeting = own_.encode();
  rdma_conn_param answer = parameters(greeting);
  answer.responder_resources =
      std::min(answer.responder_resources, event.offer.responder_resources);
  answer.initiator_depth = std::min(answer.initiator_depth, event.offer.initiator_depth);
  // It fails if the peer has given up already.
  if (::rdma_accept(id_.get(), &answer) != 0) drop_peer();
}

void Connection::handle_established(const Event& event) {
  if (!address_.listens) {
    const std::optional<Greeting>& answer = event.greeting;
    if (!answer || answer->verdict != Verdict::accepted || answer->service != own_.service ||
        answer->message_bytes < own_.message_bytes) {
      return end(explain(Verdict::stranger, 0, 0));
    }
    peer_ = *answer;
  }
  // By default a send that finds no receive is tried again only after 655 ms, which also works.
  ibv_qp_attr attributes{.min_rnr_timer = not_ready_wait_640_us};
  ::ibv_modify_qp(queues_->get(), &attributes, IBV_QP_MIN_RNR_TIMER);
  next_probe_ = Clock::now() + probe_interval;
  phase_ = Phase::connected;
}

// A process that dies is reported by its kernel. A machine or a link that dies is found only by
// sending, and a write of no bytes needs nothing of the other end but its device.
void Connection::probe(Clock::time_point now) noexcept {
  if (now < next_probe_) return;
  next_probe_ = Clock::time_point::max();
  ibv_send_wr write{
      .wr_id = probe_id, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  post(write);
}

std::span<const ibv_wc> Connection::poll(std::span<ibv_wc> room) noexcept {
  if (phase_ == Phase::waiting || !queues_) return {};
  for (;;) {
    const int polled = queues_->poll(room);
    if (polled < 0) end(explain(IBV_WC_FATAL_ERR));
    if (polled <= 0) return {};
    std::size_t count = 0;
    for (const ibv_wc& completion : room.first(polled)) {
      if (completion.status != IBV_WC_SUCCESS && phase_ == Phase::connected) {
        end(explain(completion.status));
      }
      if (completion.wr_id == probe_id) {
        next_probe_ = Clock::now() + probe_interval;
      } else {
        room[count++] = completion;
      }
    }
    if (count != 0) return room.first(count);
  }
}

void Connection::post(ibv_send_wr& first) noexcept {
  if (phase_ != Phase::connected) return;
  ibv_send_wr* refused = nullptr;
  if (::ibv_post_send(queues_->get(), &first, &refused) != 0) end(explain(IBV_WC_LOC_QP_OP_ERR));
}

void Connection::post(ibv_recv_wr& first) noexcept {
  if (phase_ == Phase::ended || !queues_) return;
  ibv_recv_wr* refused = nullptr;
  if (::ibv_post_recv(queues_->get(), &first, &refused) != 0) end(explain(IBV_WC_LOC_QP_OP_ERR));
}

Clock::time_point Connection::arm(const Watch& watch) noexcept {
  if (phase_ == Phase::closed) return Clock::time_point::max();
  if (phase_ == Phase::waiting) return watch(events_->fd);
  if (phase_ == Phase::ended || !queues_->arm()) return Clock::time_point::min();
  next_look_ = Clock::time_point::min();
  return std::min({next_probe_, watch(events_->fd), watch(queues_->descriptor())});
}

}  // namespace headrace::rdma
