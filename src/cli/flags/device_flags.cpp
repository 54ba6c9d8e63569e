#include "cli/flags/device_flags.h"

#include <regex>
#include <set>

#include "base/log.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "cli/output.h"

namespace samovar::cli {
namespace {

constexpr size_t kLongestPattern = 4096;  // std::regex compiles by recursion
constexpr std::string_view kForeignBackends[] = {"CUDA",  "ROCm", "HIP",  "MUSA",     "SYCL",
                                                 "Metal", "MTL",  "CANN", "GPUOpenCL"};

// Prints in llama-server's format, which its launchers parse.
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

// Parses one PATTERN=BUFFER of -ot, where the buffer is CPU or a GPU such as CUDA0. `gpus` collects the GPUs named.
TensorRule read_tensor_rule(const std::string& text, std::set<std::string>& gpus) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw Expected("PATTERN=CPU, as in .ffn_.*_exps.=CPU");
  const std::string pattern = text.substr(0, equals);
  const std::string buffer = text.substr(equals + 1);
  const bool is_host = buffer.starts_with("CPU") || buffer.ends_with("_Host");
  if (!is_host && !buffer.starts_with("Vulkan") && !is_foreign_device(buffer))
    throw Expected("CPU or a GPU's name after each =");
  if (!is_host) gpus.insert(buffer);
  if (gpus.size() > 1) fail("A model runs on one GPU, and -ot names several. Name one.");
  if (pattern.size() > kLongestPattern)
    fail("A pattern of -ot has more than {} bytes. Split it into several.", kLongestPattern);
  try {
    const auto matches = [regex = std::regex(pattern)](const std::string& name) {
      return std::regex_search(name, regex);
    };
    return {pattern, matches, is_host ? Side::cpu : Side::device};
  } catch (const std::regex_error&) {
    throw Expected("a regular expression before each =");
  }
}

}  // namespace

bool is_foreign_device(std::string_view name) {
  return std::ranges::any_of(kForeignBackends, [&](std::string_view backend) { return name.starts_with(backend); });
}

std::optional<size_t> read_gpu_layers(std::string_view value) {
  if (value == "auto" || value == "-1") return std::nullopt;
  return value == "all" || value == "-2" ? SIZE_MAX : read_integer(value, 0);
}

void declare_device_list(Command& command) {
  command.action_flag("--list-devices", "List the GPUs, and exit", print_devices);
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
  command.alternatives("--cpu-moe,--n-cpu-moe");
  command.option("-ot,--override-tensor", "PATTERN=CPU,...", "Keep experts on the CPU if their GGUF names match",
                 [&options, gpus = std::make_shared<std::set<std::string>>()](const std::string& value) {
                   for (const std::string& item : split_list(value)) {
                     if (!item.empty()) options.rules.push_back(read_tensor_rule(item, *gpus));
                   }
                 });
  command.option("-fitt,--fit-target", "MIB", "The GPU's memory to leave free (an eighth, or at most 1024)",
                 [&](const std::string& value) {
                   if (value.find_first_of(",/") != std::string::npos)
                     fail("A model runs on one GPU, and --fit-target has values for several. Give one.");
                   options.reserve = read_mebibytes(value);
                 });
}

}  // namespace samovar::cli
