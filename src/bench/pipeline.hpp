#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/provider.hpp"
#include "bench/step.hpp"

namespace headrace::bench {

/// Looks the steps up, and checks their order and that each flag means something to one of them.
/// Throws SetupError.
std::vector<StepType> read_steps(const Options& options);

/// One point, checked and ready to run: its steps, and the sizes of its jobs at each.
class Pipeline {
 public:
  struct Link {
    const StepType* type = nullptr;
    std::unique_ptr<Step> step;
    // The most that a job has.
    std::size_t input_bytes = 0;
    std::size_t output_bytes = 0;
    std::size_t room_bytes = 0;
  };

  /// Starts nothing. `types` must outlive it. Throws SetupError.
  Pipeline(Point point, std::span<const StepType> types);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  const Point& point() const noexcept { return point_; }
  std::span<const Link> links() const noexcept { return links_; }
  bool resident() const noexcept { return links_.front().type->role == Role::resident; }
  /// Null for a source or a resident.
  const Provider* provider() const noexcept { return provider_ ? &*provider_ : nullptr; }

  /// Jobs in each thread's pool.
  std::size_t job_count() const noexcept { return job_count_; }
  /// The last link that has room, which the flags about output buffers are for. May be null.
  const Link* last_with_room() const noexcept;

  /// What the user should know of the settings, before the run.
  const std::vector<std::string>& warnings() const noexcept { return warnings_; }
  NamedValues parameters() const;

  /// The input of each job of a pool, encoded for the decoders that need it. Throws SetupError.
  std::vector<Bytes> make_inputs() const;

 private:
  void choose_job_count();
  void match_codings();
  void size_links();
  std::size_t decoded_file_bytes(const Coding& coding) const;
  void apply_output_size();
  void check_memory() const;

  Point point_;
  std::vector<Link> links_;
  std::optional<Provider> provider_;
  std::size_t job_count_ = 0;
  /// The decoders that no step before them encodes for, in the pipeline's order.
  std::vector<const Coding*> unfed_;
  /// The last of those reads the user's files as they are.
  bool files_encoded_ = false;
  std::vector<std::string> warnings_;
};

/// From one job's buffer to the next.
std::size_t stride_of(std::size_t buffer_bytes) noexcept;

}  // namespace headrace::bench
