#include "cli/device_flags.h"

#include "base/log.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "cli/output.h"

namespace samovar::cli {
namespace {

// Programs that start llama-server read this form.
void print_devices() {
  const DeviceList list = list_devices();
  print("Available devices:\n");
  for (const DeviceInfo& device : list.devices) {
    std::string remark = device.kind == DeviceInfo::Kind::software ? "; software, used only if --device names it" : "";
    if (device.lack) remark = "; unusable, since it lacks " + *device.lack;
    print(fmt::format("  {}: {} ({} MiB, {} MiB free){}\n", device.name(), escape_controls(device.model),
                      device.memory / kMiB, device.free_memory / kMiB, remark));
  }
  if (list.devices.empty()) log_info("There is none, since {}.", list.why_none);
}

}  // namespace

std::optional<size_t> read_gpu_layers(std::string_view value) {
  if (value == "auto" || value == "-1") return std::nullopt;
  return value == "all" || value == "-2" ? SIZE_MAX : read_integer(value, 0);
}

void declare_device_list(Command& command) {
  command.flag_instead("--list-devices", "List the GPUs, and exit", print_devices);
}

void declare_device(Command& command, DeviceOptions& options, const Reader& read_layers) {
  command.section("GPU");
  declare_device_list(command);
  command.option("-dev,--device", "NAME", "Such as Vulkan0, or none (default: the best real GPU)",
                 [&](const std::string& value) {
                   if (contains(value, ",")) fail("A model runs on one GPU, and --device names several. Name one.");
                   options.name = value;
                 });
  command.option("-ngl,--gpu-layers,--n-gpu-layers", "N",
                 "The most layers on the GPU, or all (default: auto, as many as fit)", read_layers);
  command.flag("-cmoe,--cpu-moe", "Keep all experts on the CPU", [&] { options.cpu_expert_layers = SIZE_MAX; });
  command.option("-ncmoe,--n-cpu-moe", "N", "Keep the experts of the first N layers on the CPU",
                 into_integer(options.cpu_expert_layers, 0));
}

}  // namespace samovar::cli
