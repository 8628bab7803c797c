#include "core/module.hpp"

#include <bpf/libbpf.h>
#include <xdp/libxdp.h>

#include <mutex>

#include "rx.hpp"
#include "tx.hpp"

namespace headrace::xdp {
namespace {

/// Keeps libbpf and libxdp from printing, and then gives the program its own setting back.
class Silence {
 public:
  explicit Silence(std::mutex& mutex) : lock_(mutex) {}
  ~Silence() {
    ::libxdp_set_print(xdp_);
    ::libbpf_set_print(bpf_);
  }

 private:
  std::scoped_lock<std::mutex> lock_;
  libbpf_print_fn_t bpf_ = ::libbpf_set_print(nullptr);
  libxdp_print_fn_t xdp_ = ::libxdp_set_print(nullptr);
};

class Module final : public detail::Module, public net::TransportModule {
 public:
  net::RxQueues open_rx(std::span<Engine* const> engines, const Device& device, net::Uri& uri,
                        const net::RxOptions& options) override {
    const Silence silence{mutex_};
    return xdp::open_rx(engines, device, uri, options);
  }

  std::unique_ptr<net::TxQueue> open_tx(Engine& engine, net::Uri& uri,
                                        const net::TxOptions& options) override {
    const Silence silence{mutex_};
    return xdp::open_tx(engine, uri, options);
  }

 private:
  std::mutex mutex_;
};

}  // namespace
}  // namespace headrace::xdp

HEADRACE_MODULE(headrace::xdp::Module)
