#pragma once

#include <sys/types.h>

#include <functional>

#include "core/system.hpp"
#include "headrace/core/export.hpp"

namespace headrace::test {

/// One end of the connection between a test and its peer. Throws if the other end has gone.
class Link {
 public:
  void send(const ExportDescriptor& descriptor) const;
  ExportDescriptor receive() const;
  void signal() const { send({}); }
  void await() const { receive(); }

 protected:
  friend class PeerProcess;
  detail::Descriptor socket_;
};

/// A second process, which runs the current test up to this constructor, then `role`, and exits.
class PeerProcess : public Link {
 public:
  explicit PeerProcess(const std::function<void(const Link&)>& role);
  PeerProcess(const PeerProcess&) = delete;
  PeerProcess& operator=(const PeerProcess&) = delete;
  ~PeerProcess() { kill(); }

  /// Waits for it to end, and returns whether all of its checks held.
  [[nodiscard]] bool passed();
  /// These return once it has died or stopped.
  void kill() noexcept;
  void suspend() const noexcept;

 private:
  pid_t process_ = 0;
};

}  // namespace headrace::test
