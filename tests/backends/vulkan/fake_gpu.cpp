// Wraps the Vulkan loader, and makes its devices appear as discrete GPUs. Files in the folder that FAKE_GPU names
// change a device's properties or inject failures, for as long as they exist. The file `calls` there gets an 's' for
// each queue submission, and an 'r' for each reusable command buffer that is recorded.
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan.h>

#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>

namespace {

std::string path_of(const char* name) { return std::string(std::getenv("FAKE_GPU")) + '/' + name; }

std::optional<uint64_t> setting(const char* name) {
  uint64_t value = 0;
  return std::ifstream(path_of(name)) >> value ? std::optional(value) : std::nullopt;
}

void note(char call) { std::ofstream(path_of("calls"), std::ios::app) << call; }

template <class Function>
Function real;

void properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* result) {
  real<PFN_vkGetPhysicalDeviceProperties>(device, result);
  result->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  result->driverVersion = setting("driver").value_or(result->driverVersion);
  if (setting("old")) result->apiVersion = VK_API_VERSION_1_1;
}

void more_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* result) {
  real<PFN_vkGetPhysicalDeviceProperties2>(device, result);
  uint32_t& range = result->properties.limits.maxStorageBufferRange;
  range = setting("binding").value_or(range);
}

void memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* result) {
  real<PFN_vkGetPhysicalDeviceMemoryProperties>(device, result);
  result->memoryHeaps[0].size = setting("memory").value_or(result->memoryHeaps[0].size);
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* callbacks,
                  VkDeviceMemory* result) {
  return setting("full") ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real<PFN_vkAllocateMemory>(device, info, callbacks, result);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* submissions, VkFence fence) {
  note('s');
  return setting("lost") ? VK_ERROR_DEVICE_LOST : real<PFN_vkQueueSubmit>(queue, count, submissions, fence);
}

VkResult begin(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  if ((info->flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) == 0) note('r');
  return real<PFN_vkBeginCommandBuffer>(commands, info);
}

PFN_vkVoidFunction device_function(VkDevice device, const char* name);

template <class Function>
PFN_vkVoidFunction replace(PFN_vkVoidFunction original, Function own) {
  if (original == nullptr) return nullptr;
  real<Function> = reinterpret_cast<Function>(original);
  return reinterpret_cast<PFN_vkVoidFunction>(own);
}

PFN_vkVoidFunction changed(std::string_view name, PFN_vkVoidFunction original) {
  if (name == "vkGetPhysicalDeviceProperties") return replace(original, properties);
  if (name == "vkGetPhysicalDeviceProperties2") return replace(original, more_properties);
  if (name == "vkGetPhysicalDeviceMemoryProperties") return replace(original, memory);
  if (name == "vkGetDeviceProcAddr") return replace(original, device_function);
  if (name == "vkAllocateMemory") return replace(original, allocate);
  if (name == "vkQueueSubmit") return replace(original, submit);
  if (name == "vkBeginCommandBuffer") return replace(original, begin);
  return original;
}

PFN_vkVoidFunction device_function(VkDevice device, const char* name) {
  return changed(name, real<PFN_vkGetDeviceProcAddr>(device, name));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                   const char* name) {
  static const auto kLoader =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr"));
  return changed(name, kLoader(instance, name));
}
