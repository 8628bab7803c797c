#include "core/module.hpp"

#include "session.hpp"
#include "stream.hpp"

namespace headrace::rdma {
namespace {

/// It looks for devices only when asked for a queue or a context.
class Module final : public detail::Module, public net::TransportModule, public Provider {
 public:
  net::RxQueues open_rx(std::span<Engine* const> engines, const Device& device, net::Uri& uri,
                        const net::RxOptions& options) override {
    net::RxQueues queues;
    queues.push_back(open_stream_rx(net::only_engine(engines, uri), device, uri, options));
    return queues;
  }

  std::unique_ptr<net::TxQueue> open_tx(Engine& engine, net::Uri& uri,
                                        const net::TxOptions& options) override {
    return open_stream_tx(engine, uri, options);
  }

  std::unique_ptr<Session> open_session(const Device& device, std::string_view uri,
                                        const Config& config, bool listens) override {
    return open_verbs_session(device, uri, config, listens);
  }
};

}  // namespace
}  // namespace headrace::rdma

HEADRACE_MODULE(headrace::rdma::Module)
