// How closely a sender keeps to its rate, and a replay to its capture, as a socket on loopback sees
// them. docs/sending.md gives the method.

#include <arpa/inet.h>
#include <netinet/udp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <cmath>
#include <cstring>
#include <future>
#include <random>

#include "core/system.hpp"
#include "measure.hpp"
#include "stream/pacer.hpp"
#include "stream/pattern.hpp"
#include "udp_peers.hpp"

namespace headrace::bench {
namespace {

using namespace std::chrono_literals;
using Datagram = std::span<const std::byte>;

constexpr double run_seconds = 2;

std::uint32_t word_at(Datagram datagram, std::size_t offset) {
  std::uint32_t word = 0;
  std::memcpy(&word, &datagram[offset], sizeof word);
  return word;
}

/// A plain socket that has the kernel note when each datagram arrives.
class Stopwatch {
 public:
  Stopwatch() : socket_(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0)) {
    const auto set = [this](int level, int name, int value) {
      return ::setsockopt(socket_.get(), level, name, &value, sizeof value) == 0;
    };
    if (!set(SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)) set(SOL_SOCKET, SO_RCVBUF, 256 << 20);
    socklen_t size = sizeof address_;
    auto* const address = reinterpret_cast<sockaddr*>(&address_);
    require(set(SOL_SOCKET, SO_TIMESTAMPNS, 1) && set(SOL_UDP, UDP_GRO, 1) &&
                ::bind(socket_.get(), address, size) == 0 &&
                ::getsockname(socket_.get(), address, &size) == 0,
            "a socket with time stamps");
  }

  std::string uri() const { return fmt::format("udp://127.0.0.1:{}", ntohs(address_.sin_port)); }

  /// Runs `sender` on a second core, and returns when each packet came, in seconds from the
  /// first. Each must pass `is_packet(index, datagram)`.
  template <typename Check>
  std::vector<double> time(Sender& sender, Check is_packet) {
    auto sending = std::async(std::launch::async, [&] {
      pin_to_core(1);
      sender.run();
      sender_load_ = cpu_seconds(CLOCK_THREAD_CPUTIME_ID) / sender.stats().seconds;
    });
    std::vector<double> times;
    std::chrono::nanoseconds first{};
    for (bool ended = false; !ended;) {
      ended = sending.wait_for(1ms) == std::future_status::ready;
      while (auto message = receive()) {
        auto& [rest, segment_bytes, arrival] = *message;
        if (times.empty()) first = arrival;
        while (!rest.empty()) {
          const Datagram datagram = rest.first(std::min(segment_bytes, rest.size()));
          rest = rest.subspan(datagram.size());
          require(is_packet(times.size(), datagram), "a packet is lost or wrong");
          times.push_back(std::chrono::duration<double>{arrival - first}.count());
        }
      }
    }
    sending.get();
    require(times.size() == sender.stats().sent, "the last packets are lost");
    return times;
  }

  /// The share of its core that the sender took.
  double sender_percent() const { return 100 * sender_load_; }

 private:
  struct Message {
    Datagram datagrams;
    std::size_t segment_bytes = 0;
    std::chrono::nanoseconds arrival{};
  };

  std::optional<Message> receive() {
    iovec part{buffer_.data(), buffer_.size()};
    alignas(cmsghdr) std::array<std::byte, 128> control{};
    msghdr header{.msg_iov = &part,
                  .msg_iovlen = 1,
                  .msg_control = control.data(),
                  .msg_controllen = control.size()};
    const ssize_t size = ::recvmsg(socket_.get(), &header, 0);
    if (size < 0) return std::nullopt;
    Message message{Datagram{buffer_}.first(size), static_cast<std::size_t>(size)};
    for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr;
         item = CMSG_NXTHDR(&header, item)) {
      if (item->cmsg_level == SOL_UDP) {
        message.segment_bytes = word_at(std::as_bytes(std::span{CMSG_DATA(item), 4}), 0);
      } else {
        timespec time{};
        std::memcpy(&time, CMSG_DATA(item), sizeof time);
        message.arrival =
            std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
      }
    }
    return message;
  }

  detail::Descriptor socket_;
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  std::vector<std::byte> buffer_ = std::vector<std::byte>(65536);
  double sender_load_ = 0;
};

/// In microseconds.
std::string percentiles(std::vector<double> seconds, std::initializer_list<double> percents) {
  std::ranges::sort(seconds);
  std::string text;
  for (const double percent : percents) {
    const auto rank =
        static_cast<std::size_t>(percent / 100 * static_cast<double>(seconds.size() - 1));
    text += fmt::format("{:>8.0f}", 1e6 * seconds[rank]);
  }
  return text;
}

/// Returns the rate's error, in percent.
double measure_rate(std::size_t size_bytes, double gbps) {
  const Layout layout{.counter = {{.field = {0, 4, ByteOrder::little}}},
                      .payload = {4, size_bytes}};
  const double packet_seconds = 8e-9 * static_cast<double>(size_bytes) / gbps;
  Stopwatch stopwatch;
  Sender sender{stopwatch.uri(),
                layout,
                {.count = static_cast<std::uint64_t>(run_seconds / packet_seconds), .gbps = gbps}};
  const auto last_word = static_cast<std::uint32_t>(size_bytes / 4 - 1);
  const auto times = stopwatch.time(sender, [&](std::size_t index, Datagram datagram) {
    return datagram.size() == 4 + size_bytes && word_at(datagram, 0) == index &&
           word_at(datagram, size_bytes) == detail::pattern_word(index, last_word);
  });

  const std::size_t burst = detail::Pacer::at_gbps(gbps, size_bytes).burst_units(256);
  std::vector<double> gaps;
  for (std::size_t index = burst; index < times.size(); index += burst) {
    gaps.push_back(times[index] - times[index - burst]);
  }
  const std::size_t last_start = gaps.size() * burst;
  const double error =
      100 * (static_cast<double>(last_start) * packet_seconds / times[last_start] - 1);
  fmt::print("{:>7} {:>7} {:>+8.3f} {:>6} {:>8.0f}{} {:>6.0f}\n", size_bytes, gbps, error, burst,
             1e6 * packet_seconds * static_cast<double>(burst), percentiles(gaps, {1, 50, 99, 100}),
             stopwatch.sender_percent());
  return error;
}

/// A pcap of raw IPv4 with stamps in nanoseconds. Each payload starts with its index.
void write_capture(int file, std::span<const double> times, std::span<const std::size_t> sizes) {
  std::string content;
  const auto append = [&](const auto& words) {
    content.append(reinterpret_cast<const char*>(words.data()), sizeof words);
  };
  append(std::array<std::uint32_t, 6>{0xA1B23C4D, 0x00040002, 0, 0, 65535, 101});
  for (std::uint32_t index = 0; index < times.size(); ++index) {
    const auto ip_bytes = static_cast<std::uint32_t>(28 + sizes[index]);
    double whole = 0;
    const double fraction = std::modf(times[index], &whole);
    append(std::array{static_cast<std::uint32_t>(whole) + 1,
                      static_cast<std::uint32_t>(1e9 * fraction), ip_bytes, ip_bytes});
    append(std::array{htonl(0x45000000 | ip_bytes), 0U, htonl(0x40110000), htonl(0xC0000201),
                      htonl(0xC0000202), htonl(5000 << 16 | 5000), htonl((ip_bytes - 20) << 16),
                      index});
    content.append(sizes[index] - sizeof index, '\0');
  }
  require(::write(file, content.data(), content.size()) == std::ssize(content),
          "writing a capture");
}

void measure_replay(double mean_gap_seconds, double speed) {
  std::mt19937_64 random{1};
  std::exponential_distribution gap{1 / mean_gap_seconds};
  std::vector<double> stamps{0};
  while (stamps.back() < run_seconds * speed) stamps.push_back(stamps.back() + gap(random));
  std::vector<std::size_t> sizes(stamps.size());
  for (std::size_t& size : sizes) size = 64 + random() % 1409;
  const detail::Descriptor file{::memfd_create("capture", 0)};
  write_capture(file.get(), stamps, sizes);

  Stopwatch stopwatch;
  Sender sender = Sender::replay(stopwatch.uri(), fmt::format("/proc/self/fd/{}", file.get()),
                                 {.speed = speed});
  const auto times = stopwatch.time(sender, [&](std::size_t index, Datagram datagram) {
    return datagram.size() == sizes.at(index) && word_at(datagram, 0) == index;
  });
  std::vector<double> errors(times.size());
  for (std::size_t index = 0; index < times.size(); ++index) {
    errors[index] = std::abs(times[index] - stamps[index] / speed);
  }
  fmt::print("{:>8.0f} {:>6} {:>8} {:>+8.3f}{} {:>6.0f}\n", 1e6 * mean_gap_seconds, speed,
             times.size(), 100 * (times.back() * speed / stamps.back() - 1),
             percentiles(errors, {50, 90, 99, 100}), stopwatch.sender_percent());
}

int run() {
  print_machine(open_device("cpu"));
  pin_to_core(0);
  fmt::print("\n{:>39}   time from burst to burst, us\n", "");
  fmt::print("payload    Gb/s  error %  burst    ideal      p1     p50     p99     max  CPU %\n");
  constexpr auto cases = std::to_array<std::pair<std::size_t, double>>({{64, 0.001},
                                                                        {64, 0.5},
                                                                        {1024, 0.01},
                                                                        {1024, 1},
                                                                        {1024, 5},
                                                                        {8192, 0.1},
                                                                        {8192, 1},
                                                                        {8192, 10}});
  double worst = 0;
  for (const auto& [bytes, gbps] : cases)
    worst = std::max(worst, std::abs(measure_rate(bytes, gbps)));
  fmt::print("worst error {:.3f}%: {} 1%\n", worst, worst <= 1 ? "within" : "NOT within");

  fmt::print("\nreplay{:>27}   a packet's distance from its time, us\n", "");
  fmt::print(" gap, us  speed  packets length %     p50     p90     p99     max  CPU %\n");
  measure_replay(2e-3, 1);
  measure_replay(100e-6, 0.5);
  measure_replay(100e-6, 1);
  measure_replay(100e-6, 10);
  return 0;
}

}  // namespace
}  // namespace headrace::bench

int main() { return headrace::bench::run_main(headrace::bench::run); }
