#pragma once

#include <string>
#include <vector>

namespace headrace::jobs {

/// Reads B for `gemm`, row-major, from a .npy file or pipe: shape (1024, 1024); float16, float32 or
/// float64 in either byte order; C or Fortran order; finite as float32. The file is untrusted: its
/// header may take 64 KiB, and nothing past the matrix is read. Throws SetupError.
std::vector<float> read_weights(const std::string& path);

}  // namespace headrace::jobs
