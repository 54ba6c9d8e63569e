#include "backends/vulkan/coopmat.h"

#include <cstdlib>

#include "backends/vulkan/instance.h"
#include "backends/vulkan/interface.h"

namespace samovar::vulkan {
namespace {

constexpr const char* kCoopmatExtension = "VK_KHR_cooperative_matrix";

// Cooperative matrices are opt-in. Vulkan leaves the order of a float product's sums to the driver, so only a test on a
// device can show that a query's bits do not depend on the other queries. No GPU has run that test yet.
bool wants_coopmat() {
  const char* value = std::getenv("SAMOVAR_VULKAN_TILES");
  return value != nullptr && std::string_view(value) == "1";
}

#ifdef VK_KHR_cooperative_matrix

// The shaders must know the subgroup size, so the device must have only one.
bool has_coopmat_features(const vk::raii::PhysicalDevice& device) {
  if (device.getProperties().apiVersion < VK_API_VERSION_1_3 || !has_extension(device, kCoopmatExtension)) return false;
  using Sizes = vk::PhysicalDeviceVulkan13Properties;
  const Sizes sizes = device.getProperties2<vk::PhysicalDeviceProperties2, Sizes>().get<Sizes>();
  if (sizes.minSubgroupSize != sizes.maxSubgroupSize) return false;
  using Core = vk::PhysicalDeviceVulkan12Features;
  using Matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR;
  const auto features = device.getFeatures2<vk::PhysicalDeviceFeatures2, Core, Matrices>();
  const Core& core = features.get<Core>();
  return (features.get<Matrices>().cooperativeMatrix & core.vulkanMemoryModel & core.shaderInt8 & core.shaderFloat16) !=
         0;
}

// Prefers the largest K, then the largest M, and then the smallest N, which wastes the least on a few tokens.
std::optional<CoopmatShape> best_shape(const vk::raii::PhysicalDevice& device, vk::ComponentTypeKHR operands,
                                       vk::ComponentTypeKHR sums, size_t max_k) {
  using Subgroups = vk::PhysicalDeviceSubgroupProperties;
  const size_t lanes = device.getProperties2<vk::PhysicalDeviceProperties2, Subgroups>().get<Subgroups>().subgroupSize;
  std::optional<CoopmatShape> best;
  for (const vk::CooperativeMatrixPropertiesKHR& one : device.getCooperativeMatrixPropertiesKHR()) {
    const CoopmatShape shape{lanes, one.MSize, one.NSize, one.KSize};
    const bool has_types =
        one.AType == operands && one.BType == operands && one.CType == sums && one.ResultType == sums;
    const bool is_usable = one.scope == vk::ScopeKHR::eSubgroup && one.saturatingAccumulation == VK_FALSE &&
                           shape.m <= 16 && shape.n <= 16 && shape.k <= max_k && shape.m <= lanes;
    if (!has_types || !is_usable) continue;
    if (!best || std::tuple(shape.k, shape.m, best->n) > std::tuple(best->k, best->m, shape.n)) best = shape;
  }
  return best;
}

#endif

}  // namespace

void find_coopmat([[maybe_unused]] const vk::raii::PhysicalDevice& device, DeviceInfo& info) {
  if (!wants_coopmat()) return;
#ifdef VK_KHR_cooperative_matrix
  using Type = vk::ComponentTypeKHR;
  if (!spirv_of(Shader::gemm_coopmat).empty() && has_coopmat_features(device)) {
    info.integer_coopmat = best_shape(device, Type::eSint8, Type::eSint32, 32);
    info.float_coopmat = best_shape(device, Type::eFloat16, Type::eFloat32, 16);
  }
#endif
  // The identity is part of the disk cache's keys, so its wording must not change.
  if (info.float_coopmat) info.identity += ", with float tiles";
  if (info.integer_coopmat || info.float_coopmat) return;
  const bool is_built = !spirv_of(Shader::gemm_coopmat).empty();
  info.lack = is_built ? "the cooperative matrices that SAMOVAR_VULKAN_TILES asks for"
                       : "shaders for SAMOVAR_VULKAN_TILES, which take a build with a newer Vulkan SDK";
}

void CoopmatFeatures::enable(vk::PhysicalDeviceVulkan12Features& features, std::vector<const char*>& extensions) {
  features.vulkanMemoryModel = features.shaderInt8 = features.shaderFloat16 = VK_TRUE;
  maintenance_ = {VK_TRUE, features.pNext};
  features.pNext = &maintenance_;
  extensions.push_back(kCoopmatExtension);
#ifdef VK_KHR_cooperative_matrix
  matrices_ = {VK_TRUE, VK_FALSE, features.pNext};
  features.pNext = &matrices_;
#endif
}

}  // namespace samovar::vulkan
