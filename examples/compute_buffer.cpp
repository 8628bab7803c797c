// Converts the caller's own 16-bit samples and takes their FFT, with no receiver.
// Usage: compute_buffer [cpu|cuda:N]

#include <algorithm>
#include <array>
#include <complex>
#include <headrace/compute/context.hpp>
#include <iostream>
#include <numbers>

int main(int argc, char** argv) try {
  using namespace headrace;
  std::array<std::int16_t, 1024> tone{};  // 100 cycles.
  for (int n = 0; n < 1024; ++n) {
    tone[n] = static_cast<std::int16_t>(1000 * std::cos(2 * std::numbers::pi * 100 * n / 1024));
  }

  const Device device = open_device(argc > 1 ? argv[1] : "cpu");
  Engine engine;
  compute::Context context{engine, device};
  const compute::Plan plan{context, {.samples = tone.size(), .sample_type = SampleType::i16le}};
  std::array<std::complex<float>, 513> spectrum;
  const Region source{std::as_writable_bytes(std::span{tone}), device};
  const Region samples = Region::allocate(plan.input_bytes(), device, MemoryKind::device);
  const Region result = Region::allocate(sizeof spectrum, device, MemoryKind::device);

  const compute::Placement whole{.source_offset = 0, .slot = 0};
  compute::Place place;
  place.sample_type = SampleType::i16le;
  place.payload_bytes = sizeof tone;
  place.source = source.buffer();
  place.placements = {&whole, 1};
  place.samples = samples.buffer();
  compute::Transform fft{plan, samples.buffer(), result.buffer()};
  context.submit(place);
  context.submit(fft);
  engine.run_until([&] { return fft.done(); });
  if (place.status() != Status::ok || fft.status() != Status::ok) throw Error("a task failed");

  result.buffer().read(std::as_writable_bytes(std::span{spectrum}));
  const auto peak = std::ranges::max_element(spectrum, {}, [](auto bin) { return std::abs(bin); });
  std::cout << "peak in bin " << peak - spectrum.begin() << '\n';
} catch (const headrace::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
