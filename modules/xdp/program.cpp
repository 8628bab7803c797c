#include "program.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <linux/if_link.h>

// The compiled program is part of the module, so that no file need be found.
asm(".pushsection .rodata\n"
    ".balign 8\n"
    "headrace_bpf_begin: .incbin \"" HEADRACE_BPF_OBJECT
    "\"\n"
    "headrace_bpf_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char headrace_bpf_begin[];
extern "C" [[gnu::visibility("hidden")]] const char headrace_bpf_end[];

namespace headrace::xdp {
namespace {

constexpr std::uint32_t only_entry = 0;

[[noreturn]] void refuse_rights(std::string_view action) {
  throw SetupError(fmt::format(
      "this process lacks the right to {} an XDP program; run it with `sudo`, or give it "
      "CAP_NET_RAW, CAP_NET_ADMIN, CAP_BPF and CAP_PERFMON, or use udp://",
      action));
}

[[noreturn]] void refuse_second_program(const Interface& interface) {
  throw SetupError(fmt::format(
      "another XDP program is attached to {0}, and `ip link show {0}` names it; end the process "
      "that attached it, such as another receiver, or remove it with `sudo ip link set {0} xdp "
      "off` (`xdpgeneric off` if it is shown so)",
      interface.name));
}

void match_address(const std::optional<net::raw::IpAddress>& address, __u32 (&value)[4],
                   __u32 (&mask)[4]) noexcept {
  if (!address) return;
  std::memcpy(value, address->data(), sizeof value);
  std::memset(mask, 0xFF, sizeof mask);
}

}  // namespace

Program::Program(const Interface& interface)
    : object_(::bpf_object__open_mem(headrace_bpf_begin,
                                     reinterpret_cast<std::uintptr_t>(headrace_bpf_end) -
                                         reinterpret_cast<std::uintptr_t>(headrace_bpf_begin),
                                     nullptr),
              ::bpf_object__close) {
  int error = errno;
  if (object_) {
    ::bpf_map__set_max_entries(::bpf_object__find_map_by_name(object_.get(), "sockets"),
                               interface.rx_queues);
    error = -::bpf_object__load(object_.get());
    if (error == 0) return;
  }
  if (error == EPERM) refuse_rights("load");
  if (error == EACCES) {
    throw SetupError(
        "the kernel refused the XDP program, as its verifier does without CAP_PERFMON; run this "
        "with `sudo`, and if it is still refused, use udp:// and report it with `uname -r`");
  }
  throw SetupError(fmt::format(
      "cannot load the XDP program: {}; it needs Linux 5.18 or later with CONFIG_XDP_SOCKETS, and "
      "udp:// does not",
      detail::error_text(error)));
}

int Program::attach(const Interface& interface, bool native) {
  const bpf_link_create_opts options{.sz = sizeof options,
                                     .flags = native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE};
  const int link =
      ::bpf_link_create(::bpf_program__fd(::bpf_object__next_program(object_.get(), nullptr)),
                        static_cast<int>(interface.index), BPF_XDP, &options);
  if (link == -EPERM) refuse_rights("attach");
  if (link == -EBUSY || link == -EEXIST) refuse_second_program(interface);
  if (link < 0) return -link;
  link_ = detail::Descriptor{link};
  return 0;
}

void Program::add_socket(std::uint32_t queue, int socket) { update("sockets", queue, &socket); }

void Program::take(const net::raw::Flow& flow) {
  FlowRule rule{.value = {.destination_port = htons(flow.port), .protocol = IPPROTO_UDP},
                .mask = {.destination_port = 0xFFFF, .protocol = 0xFF}};
  match_address(flow.source, rule.value.sender, rule.mask.sender);
  match_address(flow.destination(), rule.value.destination, rule.mask.destination);
  // An update is not atomic, so the rule is whole before it is enabled.
  update("flow", only_entry, &rule);
  rule.enabled = 1;
  update("flow", only_entry, &rule);
}

Missed Program::missed() const noexcept {
  Missed counts{};
  ::bpf_map_lookup_elem(map("missed"), &only_entry, &counts);
  return counts;
}

int Program::map(const char* name) const noexcept {
  return ::bpf_object__find_map_fd_by_name(object_.get(), name);
}

void Program::update(const char* map_name, std::uint32_t key, const void* value) {
  if (const int result = ::bpf_map_update_elem(map(map_name), &key, value, BPF_ANY); result != 0) {
    throw SetupError(fmt::format("cannot update the XDP program's map '{}': {}; see `dmesg`",
                                 map_name, detail::error_text(-result)));
  }
}

}  // namespace headrace::xdp
