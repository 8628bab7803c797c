#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "stream/pipeline.hpp"
#include "stream/sequencer.hpp"

namespace headrace::detail {

/// Carries out one stream's steps: it keeps the open windows and the suspects' payloads, and turns
/// positions into slots of the pipeline's store.
class Assembler {
 public:
  /// `pool` is where the packets lie. Throws SetupError.
  Assembler(Pipeline& pipeline, const Device& device, Buffer pool, const Layout& layout,
            std::size_t open_windows);
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  ~Assembler() = default;

  /// Returns how many steps are done. The rest wait for the device or for a free window, and must
  /// be passed again.
  std::size_t apply(std::span<const Step> steps, std::span<const net::Packet> packets) noexcept;

 private:
  bool apply(const Step& step, std::span<const net::Packet> packets) noexcept;
  bool place(const Buffer& source, const std::byte* payload, std::int64_t position) noexcept;
  bool hold(const net::Packet& packet, std::size_t shelf) noexcept;
  bool close(std::int64_t begin, std::int64_t end) noexcept;
  bool select_window(std::int64_t position) noexcept;
  Lease& selected_lease() noexcept;

  Pipeline& pipeline_;
  Buffer pool_;
  std::size_t payload_offset_;
  std::size_t payload_bytes_;
  std::int64_t window_slots_;
  std::optional<Region> shelves_region_;
  Buffer shelves_;

  std::uint64_t origin_ = 0;
  std::uint64_t restarts_ = 0;
  std::vector<Lease> open_;           // A ring by window number. Empty until first touched.
  std::vector<std::uint8_t> filled_;  // The store's mask, kept on the host.
  // The window last touched, since the next packet is nearly always for the same one.
  std::int64_t selected_start_;
  std::uint32_t selected_slot_ = 0;
  // How far closing has come: the end of the last delivery, and the slots zeroed for the next.
  std::int64_t delivered_end_ = 0;
  std::int64_t slots_zeroed_ = 0;
};

}  // namespace headrace::detail
