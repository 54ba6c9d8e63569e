#include "backends/vulkan/vulkan_device.h"

#include "backends/gpu/failures.h"
#include "backends/vulkan/coopmat.h"
#include "backends/vulkan/queue.h"
#include "backends/vulkan/recorder.h"

namespace samovar::gpu::vulkan {
namespace {

// A device that offers this must have it enabled. The shaders use nothing that such a device may lack.
constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

vk::raii::PhysicalDevice find_again(const Instance& instance, const DeviceInfo& info) {
  std::vector<vk::raii::PhysicalDevice> devices = instance.devices();
  if (info.index >= devices.size() || describe(devices[info.index], info.index).identity != info.identity)
    throw BackendFailure(fmt::format("{} is not {} any more. Start samovar again.", info.name(), info.model));
  return std::move(devices[info.index]);
}

vk::raii::Device make_device(const vk::raii::PhysicalDevice& physical, const DeviceInfo& info, uint32_t queue_family) {
  vk::PhysicalDeviceShaderIntegerDotProductFeaturesKHR dot(VK_TRUE);
  vk::PhysicalDeviceVulkan12Features features;
  features.bufferDeviceAddress = VK_TRUE;
  std::vector<const char*> extensions;
  if (info.has_packed_dot) {
    features.pNext = &dot;
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  }
  if (has_extension(physical, kPortabilitySubset)) extensions.push_back(kPortabilitySubset);
  CoopmatFeatures coopmat;
  if (info.has_coopmat()) coopmat.enable(features, extensions);
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue({}, queue_family, 1, &priority);
  return physical.createDevice({{}, queue, {}, extensions, nullptr, &features});
}

}  // namespace

std::shared_ptr<VulkanDevice> VulkanDevice::open(const DeviceInfo& info) {
  static std::mutex mutex;
  static std::map<size_t, std::weak_ptr<VulkanDevice>> opened;
  const std::lock_guard lock(mutex);
  std::shared_ptr<VulkanDevice> device = opened[info.index].lock();
  if (device && !device->is_lost_) return device;
  try {
    device = std::make_shared<VulkanDevice>(Instance::open(), info);
    // MoltenVK makes every submission refer to all buffers of its VkDevice that have addresses. One back end could
    // then free no memory while another is at work, so there each gets a VkDevice of its own.
    if (!has_extension(device->physical_, kPortabilitySubset)) opened[info.index] = device;
    return device;
  } catch (const vk::SystemError& error) {
    fail_with(error, info);
  }
}

VulkanDevice::VulkanDevice(std::shared_ptr<Instance> instance, const DeviceInfo& wanted)
    : instance_(std::move(instance)),
      physical_(find_again(*instance_, wanted)),
      info_(describe(physical_, wanted.index)),
      queue_family_(compute_queue_family(physical_).value()),
      device_(make_device(physical_, info_, queue_family_)),
      pipelines_(device_, info_, info_.has_coopmat() && has_several_subgroup_sizes(physical_)),
      queue_(device_.getQueue(queue_family_, 0)) {}

void VulkanDevice::fail_with(const vk::SystemError& error, const DeviceInfo& info) {
  if (error.code() == vk::Result::eErrorOutOfDeviceMemory || error.code() == vk::Result::eErrorOutOfHostMemory)
    fail_out_of_memory(info);
  if (error.code() == vk::Result::eErrorDeviceLost) fail_as_lost(info);
  fail_in_driver(info, error.what());
}

// The types to try, in order: of each heap the first suitable one, since drivers list the plainest first. Host memory
// should be cached, because the host reads and writes it in small pieces. An integrated GPU's own heap may be small,
// and it reads the host's memory just as fast.
std::vector<uint32_t> VulkanDevice::memory_types(const vk::MemoryRequirements& needs, Memory where) const {
  using Flag = vk::MemoryPropertyFlagBits;
  const vk::MemoryPropertyFlags visible = Flag::eHostVisible | Flag::eHostCoherent;
  std::vector<vk::MemoryPropertyFlags> choices{where == Memory::host ? visible | Flag::eHostCached
                                                                     : Flag::eDeviceLocal};
  if (where == Memory::host || info_.uses_host_memory()) choices.push_back(visible);

  const vk::PhysicalDeviceMemoryProperties memory = physical_.getMemoryProperties();
  std::vector<uint32_t> types;
  std::array<bool, VK_MAX_MEMORY_HEAPS> is_listed{};
  for (const vk::MemoryPropertyFlags wanted : choices) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      const auto& [flags, heap] = std::pair(memory.memoryTypes[type].propertyFlags, memory.memoryTypes[type].heapIndex);
      const bool suits = (needs.memoryTypeBits >> type & 1U) != 0 && (flags & wanted) == wanted;
      if (suits && needs.size <= memory.memoryHeaps[heap].size && !std::exchange(is_listed[heap], true))
        types.push_back(type);
    }
  }
  return types;
}

vk::raii::DeviceMemory VulkanDevice::allocate_memory(const vk::MemoryRequirements& needs, Memory where) const {
  const vk::MemoryAllocateFlagsInfo addressable(vk::MemoryAllocateFlagBits::eDeviceAddress);
  for (const uint32_t type : memory_types(needs, where)) {
    try {
      return device_.allocateMemory({needs.size, type, where == Memory::device ? &addressable : nullptr});
    } catch (const vk::OutOfDeviceMemoryError&) {
      continue;  // with the next heap
    }
  }
  fail_out_of_memory(info_);
}

std::unique_ptr<Allocation> VulkanDevice::allocate(size_t size, Memory where) {
  using Usage = vk::BufferUsageFlagBits;
  vk::BufferUsageFlags usage = Usage::eTransferSrc | Usage::eTransferDst;
  if (where == Memory::device) usage |= Usage::eStorageBuffer | Usage::eShaderDeviceAddress;
  return checked([&] {
    auto made = std::make_unique<Buffer>();
    made->buffer = device_.createBuffer({{}, size, usage});
    made->memory = allocate_memory(made->buffer.getMemoryRequirements(), where);
    made->buffer.bindMemory(*made->memory, 0);
    made->range = {made.get(), 0, size};
    if (where == Memory::device) made->range.address = device_.getBufferAddress({*made->buffer});
    if (where == Memory::host) made->mapped = {static_cast<std::byte*>(made->memory.mapMemory(0, size)), size};
    return made;
  });
}

std::unique_ptr<Queue> VulkanDevice::make_queue() {
  return checked([&] { return std::make_unique<VulkanQueue>(*this); });
}

std::unique_ptr<Recorder> VulkanDevice::make_recorder(const Program& program, const ProgramMemory& memory,
                                                      ThreadTeam& team) {
  return checked([&] { return std::make_unique<VulkanRecorder>(*this, program, memory, team); });
}

double VulkanDevice::seconds_between(uint64_t first_tick, uint64_t last_tick) const {
  const uint64_t ticks = (last_tick - first_tick) & UINT64_MAX >> (64 - timestamp_bits());  // the counter may wrap
  return static_cast<double>(ticks) * physical_.getProperties().limits.timestampPeriod * 1e-9;
}

void VulkanDevice::submit(std::span<const vk::CommandBuffer> commands, vk::Fence done) {
  const std::lock_guard lock(queue_mutex_);
  queue_.submit(vk::SubmitInfo(0, nullptr, nullptr, narrow(commands.size()), commands.data()), done);
}

}  // namespace samovar::gpu::vulkan
