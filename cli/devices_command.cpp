#include "command.hpp"
#include "core/text.hpp"
#include "jobs/results.hpp"

namespace headrace::cli {
namespace {

std::string format_device(const Device& device) {
  const DeviceInfo& info = device.info();
  std::string text = fmt::format("{}\n", info.name);
  const auto add = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) text += fmt::format("  {:<14}{}\n", label, value);
  };
  std::vector<std::string_view> capabilities;
  for (const Capability capability : device.capabilities()) {
    capabilities.push_back(to_string(capability));
  }
  add("kind", to_string(info.kind));
  add("model", info.model);
  add("capabilities", fmt::format("{}", fmt::join(capabilities, ", ")));
  if (info.memory_bytes != 0) add("memory", detail::format_size(info.memory_bytes));
  add("PCI address", info.pci_address);
  add("driver", info.driver_version);
  add("firmware", info.firmware_version);
  return text;
}

class DevicesCommand final : public Command {
 public:
  Usage usage() override {
    return {"devices",
            "List the devices, what each can do, and what is missing",
            {"headrace devices", "headrace devices --json -"}};
  }

  jobs::Outcome run(Run& run) override {
    const std::vector<Device> devices = list_devices();
    const std::vector<ModuleInfo> modules = list_modules();
    jobs::add_results(run.envelope, devices, modules);
    for (const Device& device : devices) run.summary += format_device(device);
    for (const ModuleInfo& entry : modules) {
      if (entry.problem.empty()) continue;
      run.summary +=
          fmt::format("missing: {} ({})\n  {}\n", entry.name, entry.purpose, entry.problem);
    }
    return {};
  }
};

}  // namespace

std::unique_ptr<Command> make_devices_command() { return std::make_unique<DevicesCommand>(); }

}  // namespace headrace::cli
