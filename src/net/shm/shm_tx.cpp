#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/mapping.hpp"
#include "core/unix_socket.hpp"
#include "net/shm/link.hpp"
#include "net/transports.hpp"

namespace headrace::net {
namespace {

using shm::Presence;

// The receiver works on one batch while the next is written.
constexpr std::size_t batch_bytes = 256 * detail::kib;

/// The front of one of the receiver's files. Unlike `detail::map_file()` it does not allocate.
class Mapping {
 public:
  Mapping(const detail::Descriptor& file, std::size_t size_bytes) noexcept
      : size_bytes_(size_bytes),
        address_(::mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                        file.get(), 0)) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (!failed()) ::munmap(address_, size_bytes_);
  }

  bool failed() const noexcept { return address_ == MAP_FAILED; }
  void* address() const noexcept { return address_; }

 private:
  std::size_t size_bytes_;
  void* address_;
};

/// The seal is looked at before the size, which could otherwise change in between.
bool holds(const detail::Descriptor& file, std::size_t size_bytes) noexcept {
  return detail::cannot_shrink(file.get()) && detail::mappable_bytes(file.get()) >= size_bytes;
}

class ShmTx final : public TxQueue {
 public:
  ShmTx(Engine& engine, shm::Name name, std::size_t packet_bytes)
      : TxQueue(engine), name_(std::move(name)), packet_bytes_(packet_bytes) {
    connect();
  }
  ShmTx(const ShmTx&) = delete;
  ShmTx& operator=(const ShmTx&) = delete;
  ~ShmTx() override { halt(); }

  Acquired acquire(std::span<Frame> frames) noexcept override {
    if (const Status status = ready(); status != Status::ok) return {status};
    if (board().receiver.presence != Presence::present) return {fail(Failure::stopped)};
    freed_ = board().receiver.count;
    if (written_ - freed_ > ring_.frames) return {fail(Failure::garbage)};
    const std::size_t room = ring_.frames - (written_ - freed_);
    if (room == 0) {
      if (link_.hung_up()) return {fail(why_gone())};
      awaited_ = true;
      return {Status::again};
    }
    const std::size_t count = std::min({frames.size(), room, batch_frames_});
    auto* const memory = static_cast<std::byte*>(frames_->address());
    std::size_t frame = written_ % ring_.frames;
    for (Frame& lent : frames.first(count)) {
      lent = {memory + frame * ring_.frame_bytes, packet_bytes_};
      if (++frame == ring_.frames) frame = 0;
    }
    return {count != 0 ? Status::ok : Status::again, count};
  }

  void send(std::span<const Frame> frames) noexcept override {
    if (!link_ || frames.empty()) return;
    std::size_t frame = written_ % ring_.frames;
    for (const Frame packet : frames) {
      board().lengths()[frame].store(static_cast<std::uint32_t>(packet.size()),
                                     std::memory_order_relaxed);
      if (++frame == ring_.frames) frame = 0;
    }
    sent_ += frames.size();
    link_.publish(written_ += frames.size(), frames.size() * ring_.frame_bytes);
  }

  /// The ring is the receiver's, so what is in it outlasts this process.
  Status flush() noexcept override {
    if (const Status status = ready(); status != Status::ok) return status;
    const bool gone = board().receiver.presence != Presence::present || link_.hung_up();
    return gone && board().taken != written_ ? fail(why_gone()) : Status::ok;
  }

  std::uint64_t sent() const noexcept override { return sent_; }

  TxReport report() const override {
    if (failure_ == Failure::none) return {};
    return {.failure = fmt::format("cannot send to {}: {}", name_.text, explain_failure())};
  }

 private:
  enum class Failure : std::uint8_t {
    none,
    unanswered,
    too_large,
    no_room,
    garbage,
    stopped,
    died
  };

  shm::Board& board() const noexcept { return *static_cast<shm::Board*>(board_->address()); }

  void connect() {
    const auto refuse = [&](std::string_view why) {
      throw SetupError(fmt::format("cannot connect to {}: {}", name_.text, why));
    };
    detail::Descriptor socket = detail::open_unix_socket();
    if (!socket || !detail::connect_unix(socket.get(), name_.socket)) {
      refuse(errno == ECONNREFUSED ? "no receiver waits under that name in this network namespace, "
                                     "or it has its one sender; start the receiver first"
                                   : detail::error_text() + "; check `ulimit -n`, and try again");
    }
    if (const uid_t user = detail::peer_credentials(socket.get()).uid; user != ::geteuid()) {
      refuse(fmt::format("its receiver is run by user {}; run both ends as one user", user));
    }
    unwelcomed_ = std::move(socket);
    failure_ = Failure::none;
  }

  /// The welcome comes when the receiver is polled, which may be on this very thread.
  Status ready() noexcept {
    awaited_ = false;
    if (state() != ContextState::running) return Status::not_running;
    if (failure_ != Failure::none) return Status::io_failed;
    return link_ ? Status::ok : take_welcome();
  }

  Status take_welcome() noexcept {
    std::array<detail::Descriptor, detail::max_attached_files> files;
    const detail::Attached got = detail::receive_with_files(
        unwelcomed_.get(), std::as_writable_bytes(std::span{&ring_, 1}), files);
    if (got.packet_bytes < 0 && (errno == EAGAIN || errno == EINTR)) {
      awaited_ = true;
      return Status::again;
    }
    if (got.packet_bytes <= 0) return fail(Failure::unanswered);
    if (got.files_cut && got.files < shm::attachments) return fail(Failure::no_room);
    const std::size_t board_bytes = shm::Board::size_bytes(ring_.frames);
    const std::size_t frames_bytes = std::size_t{ring_.frames} * ring_.frame_bytes;
    if (got.packet_bytes != sizeof ring_ || ring_.format != shm::Welcome::our_format ||
        frames_bytes == 0 || frames_bytes > 2 * detail::gib ||
        !holds(files[shm::board_file], board_bytes) ||
        !holds(files[shm::frames_file], frames_bytes)) {
      return fail(Failure::garbage);
    }
    if (packet_bytes_ > ring_.frame_bytes) return fail(Failure::too_large);
    if (board_.emplace(files[shm::board_file], board_bytes).failed() ||
        frames_.emplace(files[shm::frames_file], frames_bytes).failed()) {
      return fail(errno == ENOMEM ? Failure::no_room : Failure::garbage);
    }
    written_ = ring_.first_packet;
    batch_frames_ = std::max<std::size_t>(
        std::min<std::size_t>(batch_bytes / ring_.frame_bytes, ring_.frames / 4), 1);
    link_ = {std::move(unwelcomed_), board().sender, board().receiver};
    link_.publish(Presence::present);
    return Status::ok;
  }

  Failure why_gone() const noexcept {
    return board().receiver.presence == Presence::present ? Failure::died : Failure::stopped;
  }

  Status fail(Failure failure) noexcept {
    failure_ = failure;
    halt();
    return Status::io_failed;
  }

  std::string explain_failure() const {
    switch (failure_) {
      case Failure::unanswered:
        return "the receiver took another sender, or ended; start one for this sender";
      case Failure::too_large:
        return fmt::format(
            "{0}-byte packets do not fit the receiver's {1}-byte frames; give both ends one "
            "layout, or receive from {2}?frame={0}",
            packet_bytes_, ring_.frame_bytes, name_.text);
      case Failure::no_room:
        return "cannot open and map the receiver's ring; check the limits in `ulimit -a`";
      case Failure::stopped:
        return "the receiver has stopped; start both ends again";
      case Failure::died:
        return "the receiver died; see why, and start both ends again";
      default:
        return "the receiver's ring is malformed; check which program it is, and its version";
    }
  }

  std::size_t progress() override { return 0; }

  Clock::time_point prepare_to_sleep() noexcept override {
    if (!awaited_) return never;
    if (!link_) return wake_when_readable(unwelcomed_.get());
    return link_.prepare_to_sleep(freed_, Presence::present)
               ? wake_when_readable(link_.descriptor())
               : at_once;
  }

  void prepare_to_start() override { connect(); }

  /// The mappings stay, since the caller may still hold frames.
  void halt() noexcept override {
    if (link_) link_.publish(Presence::ended);
    link_ = {};
    unwelcomed_ = {};
    awaited_ = false;
  }

  shm::Name name_;
  std::size_t packet_bytes_;
  detail::Descriptor unwelcomed_;
  shm::Welcome ring_;
  std::optional<Mapping> board_;
  std::optional<Mapping> frames_;
  shm::Link link_;
  std::size_t batch_frames_ = 0;
  std::uint64_t written_ = 0;  // In the ring's count.
  std::uint64_t freed_ = 0;
  std::uint64_t sent_ = 0;
  bool awaited_ = false;
  Failure failure_ = Failure::none;
};

}  // namespace

std::unique_ptr<TxQueue> open_shm_tx(Engine& engine, Uri& uri, const TxOptions& options) {
  shm::Name name{uri};
  uri.refuse_unknown();
  return std::make_unique<ShmTx>(engine, std::move(name), options.packet_bytes);
}

}  // namespace headrace::net
