#include "backends/vulkan/coopmat.h"

#include <bit>
#include <cstdlib>

#include "backends/vulkan/instance.h"
#include "backends/vulkan/interface.h"

namespace samovar::gpu::vulkan {
namespace {

constexpr const char* kCoopmatExtension = "VK_KHR_cooperative_matrix";

bool is_turned_off() {
  const char* value = std::getenv("SAMOVAR_VULKAN_TILES");
  return value != nullptr && std::string_view(value) == "0";
}

#ifdef VK_KHR_cooperative_matrix

// The shaders must know the subgroup size. Where a device has several, as AMD's and Intel's do, they ask for the
// smallest, which is the width of its matrix instructions. Returns 0 if the size cannot be relied on.
size_t subgroup_size_of(const vk::raii::PhysicalDevice& device) {
  using Sizes = vk::PhysicalDeviceVulkan13Properties;
  const Sizes sizes = device.getProperties2<vk::PhysicalDeviceProperties2, Sizes>().get<Sizes>();
  const bool can_ask = (sizes.requiredSubgroupSizeStages & vk::ShaderStageFlagBits::eCompute) &&
                       size_t{sizes.maxComputeWorkgroupSubgroups} * sizes.minSubgroupSize >= kMaxLanes;
  return can_ask || sizes.minSubgroupSize == sizes.maxSubgroupSize ? sizes.minSubgroupSize : 0;
}

bool has_coopmat_features(const vk::raii::PhysicalDevice& device) {
  if (device.getProperties().apiVersion < VK_API_VERSION_1_3 || !has_extension(device, kCoopmatExtension)) return false;
  using Core = vk::PhysicalDeviceVulkan12Features;
  using Matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR;
  const auto features = device.getFeatures2<vk::PhysicalDeviceFeatures2, Core, Matrices>();
  const Core& core = features.get<Core>();
  return (features.get<Matrices>().cooperativeMatrix & core.vulkanMemoryModel & core.vulkanMemoryModelDeviceScope &
          core.shaderInt8 & core.shaderFloat16) != 0;
}

// tests/backends/vulkan/tilings_test.cpp checks the shaders' tilings for every such shape.
bool suits_shaders(const CoopmatShape& shape, size_t max_k) {
  const auto is_at_most = [](size_t size, size_t most) {
    return size >= 8 && size <= most && std::has_single_bit(size);
  };
  return is_at_most(shape.subgroup_size, 32) && is_at_most(shape.m, shape.subgroup_size == 32 ? 16 : 8) &&
         is_at_most(shape.n, shape.subgroup_size == 8 ? 8 : 16) && is_at_most(shape.k, max_k);
}

// Prefers the largest K, then the largest M, and then the smallest N, which wastes the least on a few tokens.
std::optional<CoopmatShape> best_shape(const vk::raii::PhysicalDevice& device, vk::ComponentTypeKHR operands,
                                       vk::ComponentTypeKHR sums, size_t max_k) {
  const size_t lanes = subgroup_size_of(device);
  std::optional<CoopmatShape> best;
  for (const vk::CooperativeMatrixPropertiesKHR& one : device.getCooperativeMatrixPropertiesKHR()) {
    const CoopmatShape shape{lanes, one.MSize, one.NSize, one.KSize};
    const bool has_types =
        one.AType == operands && one.BType == operands && one.CType == sums && one.ResultType == sums;
    const bool is_usable =
        one.scope == vk::ScopeKHR::eSubgroup && one.saturatingAccumulation == VK_FALSE && suits_shaders(shape, max_k);
    if (!has_types || !is_usable) continue;
    if (!best || std::tuple(shape.k, shape.m, best->n) > std::tuple(best->k, best->m, shape.n)) best = shape;
  }
  return best;
}

#endif

}  // namespace

void find_coopmat([[maybe_unused]] const vk::raii::PhysicalDevice& device, [[maybe_unused]] DeviceInfo& info) {
  if (is_turned_off() || spirv_of("gemm_coopmat").empty()) return;
#ifdef VK_KHR_cooperative_matrix
  using Type = vk::ComponentTypeKHR;
  if (!has_coopmat_features(device)) return;
  info.integer_coopmat = best_shape(device, Type::eSint8, Type::eSint32, 32);
  info.float_coopmat = best_shape(device, Type::eFloat16, Type::eFloat32, 16);
#endif
}

bool has_several_subgroup_sizes(const vk::raii::PhysicalDevice& device) {
  using Sizes = vk::PhysicalDeviceVulkan13Properties;
  const Sizes sizes = device.getProperties2<vk::PhysicalDeviceProperties2, Sizes>().get<Sizes>();
  return sizes.minSubgroupSize != sizes.maxSubgroupSize;
}

// Every device with Vulkan 1.3 has maintenance4 and subgroup size control, so find_coopmat() need not ask for them.
void CoopmatFeatures::enable(vk::PhysicalDeviceVulkan12Features& features, std::vector<const char*>& extensions) {
  features.vulkanMemoryModel = features.shaderInt8 = features.shaderFloat16 = VK_TRUE;
  features.vulkanMemoryModelDeviceScope = VK_TRUE;  // for other shaders' atomics
  maintenance_ = {VK_TRUE, features.pNext};
  subgroups_ = {VK_TRUE, VK_TRUE, &maintenance_};
  features.pNext = &subgroups_;
  extensions.push_back(kCoopmatExtension);
#ifdef VK_KHR_cooperative_matrix
  matrices_ = {VK_TRUE, VK_FALSE, features.pNext};
  features.pNext = &matrices_;
#endif
}

}  // namespace samovar::gpu::vulkan
