#include "backends/vulkan/tiles.h"

#include <cstdlib>

#include "backends/vulkan/instance.h"
#include "backends/vulkan/interface.h"

namespace samovar::vulkan {
namespace {

constexpr const char* kTileExtension = "VK_KHR_cooperative_matrix";

// Vulkan leaves the order of a float tile's sums to the driver, so only a test on a device can show that a query's bits
// do not depend on its neighbours. No GPU has run that test yet.
bool wants_tiles() {
  const char* value = std::getenv("SAMOVAR_VULKAN_TILES");
  return value != nullptr && std::string_view(value) == "1";
}

#ifdef VK_KHR_cooperative_matrix

// The shaders must know a subgroup's size, so the driver may have no choice of it.
bool has_tile_features(const vk::raii::PhysicalDevice& device) {
  if (device.getProperties().apiVersion < VK_API_VERSION_1_3 || !has_extension(device, kTileExtension)) return false;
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

// The deepest, and of those the narrowest, which wastes the least on a few tokens.
std::optional<TileShape> best_tile(const vk::raii::PhysicalDevice& device, vk::ComponentTypeKHR operands,
                                   vk::ComponentTypeKHR sums, size_t deepest) {
  using Subgroups = vk::PhysicalDeviceSubgroupProperties;
  const size_t lanes = device.getProperties2<vk::PhysicalDeviceProperties2, Subgroups>().get<Subgroups>().subgroupSize;
  std::optional<TileShape> best;
  for (const vk::CooperativeMatrixPropertiesKHR& one : device.getCooperativeMatrixPropertiesKHR()) {
    const TileShape shape{lanes, one.MSize, one.NSize, one.KSize};
    const bool has_types =
        one.AType == operands && one.BType == operands && one.CType == sums && one.ResultType == sums;
    const bool is_usable = one.scope == vk::ScopeKHR::eSubgroup && one.saturatingAccumulation == VK_FALSE &&
                           shape.m <= 16 && shape.n <= 16 && shape.k <= deepest && shape.m <= lanes;
    if (!has_types || !is_usable) continue;
    if (!best || std::tuple(shape.k, shape.m, best->n) > std::tuple(best->k, best->m, shape.n)) best = shape;
  }
  return best;
}

#endif

}  // namespace

void find_tiles([[maybe_unused]] const vk::raii::PhysicalDevice& device, DeviceInfo& info) {
  if (!wants_tiles()) return;
#ifdef VK_KHR_cooperative_matrix
  using Type = vk::ComponentTypeKHR;
  if (!spirv_of(Shader::gemm_tiles).empty() && has_tile_features(device)) {
    info.integer_tile = best_tile(device, Type::eSint8, Type::eSint32, 32);
    info.float_tile = best_tile(device, Type::eFloat16, Type::eFloat32, 16);
  }
#endif
  if (info.float_tile) info.identity += ", with float tiles";
  if (info.integer_tile || info.float_tile) return;
  const bool is_built = !spirv_of(Shader::gemm_tiles).empty();
  info.lack = is_built ? "the cooperative matrices that SAMOVAR_VULKAN_TILES asks for"
                       : "shaders for SAMOVAR_VULKAN_TILES, which take a build with a newer Vulkan SDK";
}

void TileFeatures::enable(vk::PhysicalDeviceVulkan12Features& features, std::vector<const char*>& extensions) {
  features.vulkanMemoryModel = features.shaderInt8 = features.shaderFloat16 = VK_TRUE;
  maintenance_ = {VK_TRUE, features.pNext};
  features.pNext = &maintenance_;
  extensions.push_back(kTileExtension);
#ifdef VK_KHR_cooperative_matrix
  matrices_ = {VK_TRUE, VK_FALSE, features.pNext};
  features.pNext = &matrices_;
#endif
}

}  // namespace samovar::vulkan
