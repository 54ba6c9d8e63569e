// Compiles the pipelines of published models' shapes with Mesa's RADV for a Radeon RX 6800, and fails if one spills
// registers. It needs no GPU: CTest sets RADV_FORCE_FAMILY=navi21, which gives a device that can only compile. To see
// each pipeline's registers and shared memory, run `ctest --test-dir build -R radv -V`.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "backends/vulkan/instance.h"
#include "backends/vulkan/pipeline_cache.h"
#include "backends/vulkan/weightless_model.h"

namespace samovar::test {
namespace {

namespace vulkan = gpu::vulkan;

vk::raii::Device device_with_statistics(const vk::raii::PhysicalDevice& physical) {
  vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics(VK_TRUE);
  vk::PhysicalDeviceShaderIntegerDotProductFeaturesKHR dot(VK_TRUE, &statistics);
  vk::PhysicalDeviceBufferDeviceAddressFeatures addresses(VK_TRUE, VK_FALSE, VK_FALSE, &dot);
  const std::array extensions{VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME};
  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue({}, 0, 1, &priority);
  return physical.createDevice({{}, queue, {}, extensions, nullptr, &addresses});
}

class Radv {
 public:
  const DeviceInfo& info() const { return info_; }

  // The compiler's figures, by name.
  std::map<std::string, uint64_t> statistics_of(const gpu::Pipeline& wanted) const {
    const vk::raii::Pipeline pipeline = vulkan::compile_pipeline(
        device_, nullptr, layouts_.pipeline_layout(), wanted, false, vk::PipelineCreateFlagBits::eCaptureStatisticsKHR);
    std::map<std::string, uint64_t> statistics;
    for (const auto& one : device_.getPipelineExecutableStatisticsKHR({*pipeline, 0}))
      statistics[one.name.data()] = one.value.u64;
    return statistics;
  }

 private:
  vulkan::Instance instance_;
  vk::raii::PhysicalDevice physical_ = std::move(instance_.devices().at(0));
  DeviceInfo info_ = vulkan::describe(physical_, 0);
  vk::raii::Device device_ = device_with_statistics(physical_);
  vulkan::PipelineCache layouts_{device_, info_, false};
};

KvCache cache_of(size_t head_count, size_t size, CacheType type = CacheType::f16) {
  return {head_count, {size, type}, {size, type}};
}

// DeepSeek's 512 latent dimensions and 64 rotated ones.
KvCache latent_cache(CacheType type) { return {1, {576, type}, {576, type}, std::nullopt, true}; }

// Matmuls take the longest to compile, so each weight type gets only one matrix, and few models get whole layers.
std::set<gpu::Pipeline> pipelines_to_check(const DeviceInfo& device) {
  using Rule = ops::Recur::Rule;
  std::set<gpu::Pipeline> all;
  const auto add = [&](WeightlessModel& model) { all.merge(model.pipelines_on(device)); };
  for (const BlockFormat& format : block_formats())
    all.merge(WeightlessModel(format.type, 4096, 262144).pipelines_on(device));
  add(WeightlessModel(BlockType::q4_k, 4096).attention(32, cache_of(8, 128)).mlp(14336));            // Llama 3.1 8B
  add(WeightlessModel(BlockType::q6_k, 2048).attention(32, cache_of(4, 128)).moe(128, 8, 768));      // Qwen3 30B A3B
  add(WeightlessModel(BlockType::mxfp4, 2880).attention(64, cache_of(8, 64)).moe(32, 4, 2880));      // gpt-oss 20B
  add(WeightlessModel(BlockType::f8_e4m3, 7168, 129280, TileScales{nullptr, 128, 128}).mlp(18432));  // DeepSeek V3

  WeightlessModel mixed(BlockType::f16, 4096);
  for (const CacheType type : kCacheTypes) {
    mixed.attention(32, cache_of(8, 128, type)).attention(32, cache_of(16, 256, type));
    mixed.attention(128, latent_cache(type));
  }
  mixed.pictures().attention(16, cache_of(16, 72)).attention(32, cache_of(32, 96)).attention(32, cache_of(4, 512));
  add(mixed.recurrence({Rule::delta, 32, 16, 128, 128}).recurrence({Rule::mamba, 32, 1, 256, 128}));

  DeviceInfo older = device;
  older.has_packed_dot = false;
  all.merge(WeightlessModel(BlockType::q4_k, 4096).pipelines_on(older));
  return all;
}

TEST(OnAnRx6800, NoShaderSpillsOrExceedsTheSharedMemoryThatEveryDeviceHas) {
  const Radv radv;
  ASSERT_THAT(radv.info().model, testing::ContainsRegex("NAVI21|navi21"));
  ASSERT_EQ(radv.info().kind, DeviceInfo::Kind::discrete);
  std::set<std::string, std::less<>> compiled;
  for (const gpu::Pipeline& pipeline : pipelines_to_check(radv.info())) {
    const auto figures = radv.statistics_of(pipeline);
    const std::string name = fmt::format("{} {}", pipeline.name, pipeline.constants);
    fmt::print("{:3} VGPRs, {:5} shared bytes, {:2} waves per SIMD, {:5} instructions: {}\n", figures.at("VGPRs"),
               figures.at("LDS size"), figures.at("Subgroups per SIMD"), figures.at("Instructions"), name);
    for (const char* spill : {"Spilled VGPRs", "Spilled SGPRs", "Scratch size"})
      EXPECT_EQ(figures.at(spill), 0) << spill << " of " << name;
    EXPECT_LE(figures.at("LDS size"), vulkan::kMaxSharedBytes) << name;
    compiled.insert(pipeline.name);
  }
  for (const vulkan::Shader& shader : vulkan::all_shaders())
    EXPECT_TRUE(compiled.contains(shader.name) || shader.name.ends_with("coopmat")) << shader.name << " is not checked";
}

}  // namespace
}  // namespace samovar::test
