#include "backends/vulkan/device.h"

#include "backends/vulkan/coopmat.h"

namespace samovar::vulkan {
namespace {

constexpr auto kCompute = vk::ShaderStageFlagBits::eCompute;

vk::raii::PhysicalDevice find_again(const Instance& instance, const DeviceInfo& info) {
  std::vector<vk::raii::PhysicalDevice> devices = instance.devices();
  if (info.index >= devices.size() || describe(devices[info.index], info.index).identity != info.identity)
    throw BackendFailure(fmt::format("{} is not {} any more. Start samovar again.", info.name(), info.model));
  return std::move(devices[info.index]);
}

vk::raii::Device make_device(const vk::raii::PhysicalDevice& physical, uint32_t queue_family) {
  const DeviceInfo info = describe(physical, 0);
  vk::PhysicalDeviceShaderIntegerDotProductFeaturesKHR dot(VK_TRUE);
  vk::PhysicalDeviceVulkan12Features features;
  features.bufferDeviceAddress = VK_TRUE;
  std::vector<const char*> extensions;
  if (info.has_packed_dot) {
    features.pNext = &dot;
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  }
  CoopmatFeatures coopmat;
  if (info.integer_coopmat || info.float_coopmat) coopmat.enable(features, extensions);
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue({}, queue_family, 1, &priority);
  return physical.createDevice({{}, queue, {}, extensions, nullptr, &features});
}

vk::raii::DescriptorSetLayout make_set_layout(const vk::raii::Device& device) {
  std::vector<vk::DescriptorSetLayoutBinding> bindings;
  for (uint32_t i = 0; i < kMaxBindings; ++i) bindings.emplace_back(i, vk::DescriptorType::eStorageBuffer, 1, kCompute);
  return device.createDescriptorSetLayout({{}, bindings});
}

vk::raii::PipelineLayout make_pipeline_layout(const vk::raii::Device& device, vk::DescriptorSetLayout set) {
  const vk::PushConstantRange arguments(kCompute, 0, kMaxArgumentBytes);
  return device.createPipelineLayout({{}, set, arguments});
}

}  // namespace

std::shared_ptr<Device> Device::open(const DeviceInfo& info) {
  static std::mutex mutex;
  static std::map<size_t, std::weak_ptr<Device>> opened;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device> device = opened[info.index].lock();
  if (!device || device->is_lost_) opened[info.index] = device = std::make_shared<Device>(Instance::open(), info);
  return device;
}

Device::Device(std::shared_ptr<Instance> instance, const DeviceInfo& info)
    : instance_(std::move(instance)),
      physical_(find_again(*instance_, info)),
      queue_family_(compute_queue_family(physical_).value()),
      device_(make_device(physical_, queue_family_)),
      set_layout_(make_set_layout(device_)),
      pipeline_layout_(make_pipeline_layout(device_, *set_layout_)),
      queue_(device_.getQueue(queue_family_, 0)) {}

// Takes the first suitable type, since drivers list the plainest first. For host memory it prefers a cached type,
// because the host reads and writes it in small pieces.
uint32_t Device::memory_type(uint32_t allowed, Memory where) const {
  using Flag = vk::MemoryPropertyFlagBits;
  const vk::MemoryPropertyFlags needed =
      where == Memory::host ? Flag::eHostVisible | Flag::eHostCoherent : Flag::eDeviceLocal;
  const vk::PhysicalDeviceMemoryProperties memory = physical_.getMemoryProperties();
  for (const vk::MemoryPropertyFlags wanted : {where == Memory::host ? needed | Flag::eHostCached : needed, needed}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1U) != 0 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted) return type;
    }
  }
  throw vk::FeatureNotPresentError("a memory type");
}

Allocation Device::allocate(size_t size, Memory where) const {
  using Usage = vk::BufferUsageFlagBits;
  vk::BufferUsageFlags usage = Usage::eTransferSrc | Usage::eTransferDst;
  if (where == Memory::device) usage |= Usage::eStorageBuffer | Usage::eShaderDeviceAddress;
  const vk::MemoryAllocateFlagsInfo addressable(vk::MemoryAllocateFlagBits::eDeviceAddress);

  Allocation made;
  made.buffer = device_.createBuffer({{}, size, usage});
  const vk::MemoryRequirements needs = made.buffer.getMemoryRequirements();
  made.memory = device_.allocateMemory(
      {needs.size, memory_type(needs.memoryTypeBits, where), where == Memory::device ? &addressable : nullptr});
  made.buffer.bindMemory(*made.memory, 0);
  made.range = {*made.buffer, 0, size};
  if (where == Memory::device) made.range.address = device_.getBufferAddress({*made.buffer});
  if (where == Memory::host) made.mapped = {static_cast<std::byte*>(made.memory.mapMemory(0, size)), size};
  return made;
}

vk::Pipeline Device::pipeline(const Pipeline& wanted) {
  std::unique_lock lock(pipelines_mutex_);
  if (const auto known = pipelines_.find(wanted); known != pipelines_.end()) return *known->second;
  lock.unlock();  // so that several threads can compile

  std::vector<vk::SpecializationMapEntry> entries;
  for (uint32_t i = 0; i < wanted.constants.size(); ++i) entries.emplace_back(i, i * sizeof(uint), sizeof(uint));
  const vk::SpecializationInfo constants(narrow(entries.size()), entries.data(), entries.size() * sizeof(uint),
                                         wanted.constants.data());
  const std::vector<uint32_t> code = with_exact_fma(spirv_of(wanted.shader));
  const vk::raii::ShaderModule shader = device_.createShaderModule({{}, code});
  const vk::ComputePipelineCreateInfo info({}, {{}, kCompute, *shader, "main", &constants}, *pipeline_layout_);
  vk::raii::Pipeline made = device_.createComputePipeline(nullptr, info);
  lock.lock();
  return *pipelines_.try_emplace(wanted, std::move(made)).first->second;
}

void Device::submit(const std::vector<vk::CommandBuffer>& commands, vk::Fence done) {
  const std::lock_guard lock(queue_mutex_);
  queue_.submit(vk::SubmitInfo({}, {}, commands), done);
}

void Device::wait_until_idle() {
  const std::lock_guard lock(queue_mutex_);
  queue_.waitIdle();
}

}  // namespace samovar::vulkan
