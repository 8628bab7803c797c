// receive_fft SOURCE LAYOUT DEVICE, such as: receive_fft 'mem://?count=4096&drop=0.01' bench cpu

#include <complex>
#include <headrace/headrace.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) throw headrace::SetupError("usage: receive_fft SOURCE LAYOUT DEVICE");
  headrace::Receiver receiver{argv[1],
                              headrace::load_layout(argv[2]),
                              {.device = argv[3], .workload = headrace::Workload::fft}};
  for (const headrace::Window& window : receiver) {
    // The samples and their spectra stay on the device. This copies one bin to the host.
    std::complex<float> bin;
    window.result_buffer().read(std::as_writable_bytes(std::span{&bin, 1}));
    std::cout << "packet " << window.first_index() << ": bin 0 is " << bin << '\n';
  }
  const headrace::Ledger ledger = receiver.stats().ledger;
  std::cout << ledger.placed << " placed, " << ledger.lost << " lost\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
