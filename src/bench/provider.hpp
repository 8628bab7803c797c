#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "bench/step.hpp"

namespace headrace::bench {

/// The data of a pool's jobs, as `--data-provider` asks. Made data is the same in every run.
class Provider {
 public:
  static constexpr std::size_t max_files = 4096;

  /// Looks at the files, and reads none of their data. Made data needs `job_bytes`. Throws
  /// SetupError.
  explicit Provider(const Options& options);

  bool from_files() const noexcept { return !files_.empty(); }
  /// Every file that it reads, a set's list included.
  std::vector<std::string> paths() const;

  std::size_t largest_bytes() const noexcept { return largest_bytes_; }
  /// Each size that a job has.
  std::set<std::size_t> sizes() const;
  /// After this many, the jobs repeat.
  std::uint64_t distinct_jobs() const noexcept { return distinct_jobs_; }

  /// With `floats`, made data is float32 in [-1, 1). Throws SetupError.
  Bytes read(std::size_t job, bool floats) const;
  /// Where that job comes from, for messages.
  std::string describe(std::size_t job) const;

 private:
  struct File {
    std::string path;
    std::uint64_t size_bytes = 0;
  };

  void open_file(const std::string& path, std::optional<std::size_t> job_bytes);
  void open_set(const std::string& list);

  DataProvider kind_;
  std::string list_;
  std::vector<File> files_;
  std::size_t largest_bytes_ = 0;
  std::uint64_t distinct_jobs_ = UINT64_MAX;
};

}  // namespace headrace::bench
