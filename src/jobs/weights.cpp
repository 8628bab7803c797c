#include "jobs/weights.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>

#include "core/arithmetic.hpp"
#include "core/system.hpp"
#include "core/text.hpp"
#include "headrace/compute/plan.hpp"
#include "headrace/core/error.hpp"

namespace headrace::jobs {
namespace {

using compute::gemm_size;

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header_bytes = 64 * detail::kib;

std::uint64_t to_unsigned(std::string_view bytes, bool big_endian) {
  std::uint64_t value = 0;
  for (std::size_t place = 0; place < bytes.size(); ++place) {
    const char byte = bytes[big_endian ? place : bytes.size() - 1 - place];
    value = value << 8 | static_cast<unsigned char>(byte);
  }
  return value;
}

/// IEEE 754 binary16: a sign, 5 bits of exponent biased by 15, and 10 of fraction.
double from_half(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 0x1F);
  const auto fraction = static_cast<double>(bits & 0x3FF);
  if (exponent == 0x1F) return std::numeric_limits<double>::infinity();
  const double magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

double to_double(std::string_view bytes, bool big_endian) {
  const std::uint64_t bits = to_unsigned(bytes, big_endian);
  if (bytes.size() == sizeof(double)) return std::bit_cast<double>(bits);
  if (bytes.size() == sizeof(float)) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return from_half(bits);
}

/// The value of `key` in a Python dict written with no spaces and with single quotes.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::string label = fmt::format("'{}':", key);
  const std::size_t start = header.find(label);
  if (start == std::string_view::npos) return {};
  header.remove_prefix(start + label.size());
  if (header.starts_with('(')) return header.substr(0, header.find(')') + 1);
  return header.substr(0, header.find_first_of(",}"));
}

class WeightsFile {
 public:
  explicit WeightsFile(const std::string& path)
      : name_(detail::quote(path)), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (!descriptor_) refuse_unreadable();
  }

  std::vector<float> read_matrix() {
    const std::string header = read_header();
    const std::string_view type = value_of(header, "descr");
    const std::string_view order = value_of(header, "fortran_order");
    const std::string_view shape = value_of(header, "shape");
    if (type.empty() || shape.empty() || (order != "True" && order != "False")) {
      refuse("its header is damaged");
    }
    if (type.size() != 5 || !(type.starts_with("'<f") || type.starts_with("'>f")) ||
        !(type.ends_with("2'") || type.ends_with("4'") || type.ends_with("8'"))) {
      std::string bare{type};
      std::erase(bare, '\'');
      refuse(fmt::format("its type is {}, not float32, float64 or float16", detail::quote(bare)));
    }
    if (shape != fmt::format("({0},{0})", gemm_size) &&
        shape != fmt::format("({0},{0},)", gemm_size)) {
      refuse(fmt::format("its shape is {}", detail::quote(shape)));
    }
    return read_elements(type[3] - '0', type[1] == '>', order == "True");
  }

 private:
  std::string read_header() {
    if (read_up_to(magic.size()) != magic) refuse("it is no .npy file");
    const unsigned version = static_cast<unsigned char>(read(2).front());
    if (version < 1 || version > 3) refuse(fmt::format("its .npy version is {}", version));
    const std::uint64_t header_bytes = to_unsigned(read(version == 1 ? 2 : 4), false);
    if (header_bytes > longest_header_bytes) {
      refuse(fmt::format("its header is over {}", detail::format_size(longest_header_bytes)));
    }
    std::string header = read(header_bytes);
    std::erase_if(header, [](char letter) { return letter == ' ' || letter == '\n'; });
    std::ranges::replace(header, '"', '\'');
    return header;
  }

  std::vector<float> read_elements(std::size_t element_bytes, bool big_endian, bool by_column) {
    std::vector<float> weights(gemm_size * gemm_size);
    for (std::size_t outer = 0; outer < gemm_size; ++outer) {
      const std::string line = read(gemm_size * element_bytes);
      for (std::size_t inner = 0; inner < gemm_size; ++inner) {
        const std::size_t row = by_column ? inner : outer;
        const std::size_t column = by_column ? outer : inner;
        const double value = to_double({&line[inner * element_bytes], element_bytes}, big_endian);
        if (std::isnan(value) || std::abs(value) > std::numeric_limits<float>::max()) {
          refuse(fmt::format("its element [{}, {}] is no finite float32", row, column));
        }
        weights[row * gemm_size + column] = static_cast<float>(value);
      }
    }
    return weights;
  }

  std::string read_up_to(std::size_t size_bytes) {
    std::string bytes(size_bytes, '\0');
    std::size_t done = 0;
    while (done < size_bytes) {
      const ssize_t got = ::read(descriptor_.get(), &bytes[done], size_bytes - done);
      if (got == 0) break;
      if (got > 0) {
        done += got;
      } else if (errno != EINTR) {
        refuse_unreadable();
      }
    }
    bytes.resize(done);
    return bytes;
  }

  std::string read(std::size_t size_bytes) {
    std::string bytes = read_up_to(size_bytes);
    if (bytes.size() != size_bytes) refuse("the file is cut short");
    return bytes;
  }

  [[noreturn]] void refuse_unreadable() const {
    throw SetupError(
        fmt::format("cannot read the weights {}: {}; check the path", name_, detail::error_text()));
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw SetupError(fmt::format(
        "cannot use the weights {0}: {1}; save a float32 array of shape ({2}, {2}) with numpy.save",
        name_, why, gemm_size));
  }

  std::string name_;
  detail::Descriptor descriptor_;
};

}  // namespace

std::vector<float> read_weights(const std::string& path) { return WeightsFile{path}.read_matrix(); }

}  // namespace headrace::jobs
