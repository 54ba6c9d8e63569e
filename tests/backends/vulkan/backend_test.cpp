// Runs the shared suites on a Vulkan device, and tests what only that back end has. CTest turns the validation layer
// on, and any finding fails the back end. SAMOVAR_TEST_DEVICE=1 chooses Vulkan1, and SAMOVAR_VULKAN_TILES=0 turns off
// its cooperative matrices.
#include <gmock/gmock.h>

#include <map>

#include "backends/arithmetic_samples.h"
#include "backends/gpu/kernels_suite.h"
#include "backends/gpu/pictures_suite.h"
#include "backends/gpu/steps_suite.h"
#include "backends/vulkan/interface.h"
#include "backends/vulkan/open_device.h"

namespace samovar::test {
namespace {

// The hash of the shaders' results, by version and driver. Never change a hash: raise kShaderArithmeticVersion, and
// replace all the lines.
const std::map<std::pair<int, std::string>, uint64_t> kShaderHashes{
    {{3, "llvmpipe (LLVM 15.0.6, 256 bits) (10005:0000, 1), llvmpipe Mesa 22.3.6 (LLVM 15.0.6)"}, 0x964149E11A40743U},
};

INSTANTIATE_TEST_SUITE_P(Vulkan, OpTest, testing::Values(on_device()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Vulkan, SameLogitsTest, testing::Values(on_device()), testing::PrintToStringParamName());

TEST(Shaders, ADeviceWithoutPackedDotsOrIntegerTilesGivesTheSameBits) {
  GpuOptions plain = default_options();
  plain.device.has_packed_dot = false;
  plain.device.integer_coopmat.reset();
  expect_same_logits_with(
      plain, {.types = {BlockType::q4_k, BlockType::f16, BlockType::q8_0}, .width = 256, .hidden_width = 256}, 20);
}

TEST(Shaders, ResultsMatchTheHashOfTheArithmeticVersion) {
  if (kSanitized || !kHasRecordedWeights) GTEST_SKIP();
  std::vector<Sample> samples = samples_of_every_kernel();
  samples.push_back(sample_of_types(kLowBitTypes));
  const uint64_t hash = hash_of_samples(samples, [](const Plan& plan, const BackendLimits& limits) {
    return make_gpu_backend(plan, limits, default_options());
  });
  const std::string line = fmt::format("{{{{VERSION, \"{}\"}}, 0x{:X}U}},", OpenDevice::info.arithmetic(), hash);
  const auto recorded = kShaderHashes.find({kShaderArithmeticVersion, OpenDevice::info.arithmetic()});
  if (recorded == kShaderHashes.end()) GTEST_SKIP() << "Nothing is recorded for this driver: " << line;
  EXPECT_EQ(recorded->second, hash) << "Raise kShaderArithmeticVersion, and record " << line;
}

TEST(Shaders, HaveEachFmaMarkedAsExact) {
  for (const char* shader : {"gemv", "gemm_quantized", "flash_attention"}) {
    const std::vector<uint32_t> code = gpu::vulkan::with_exact_fma(gpu::vulkan::spirv_of(shader));
    std::vector<uint32_t> fused;
    std::vector<uint32_t> exact;
    for (size_t at = 5; at < code.size(); at += code[at] >> 16) {
      if (code[at] == 0x8000C && code[at + 4] == 50) fused.push_back(code[at + 2]);  // OpExtInst Fma
      if (code[at] == 0x30047 && code[at + 2] == 42) exact.push_back(code[at + 1]);  // OpDecorate NoContraction
    }
    EXPECT_FALSE(fused.empty());
    EXPECT_THAT(fused, testing::IsSubsetOf(exact));
  }
}

TEST(Shaders, KeepTheCallsOfOnlyOneWeightTypeOnceThatIsKnown) {
  const auto count_of = [](uint32_t opcode, std::span<const uint32_t> code) {
    size_t count = 0;
    for (size_t at = 5; at < code.size(); at += code[at] >> 16) count += (code[at] & 0xFFFF) == opcode ? 1 : 0;
    return count;
  };
  constexpr uint32_t kOpFunctionCall = 57;
  const std::span code = gpu::vulkan::spirv_of("gemv_quantized");
  const auto other_types = std::ranges::count_if(block_formats(), gpu::is_quantized, &BlockFormat::type) - 1;
  const std::array<uint32_t, 2> constants{32, index_of(BlockType::q4_k)};
  EXPECT_LE(count_of(kOpFunctionCall, gpu::vulkan::without_dead_calls(code, constants)) + other_types,
            count_of(kOpFunctionCall, code));
  EXPECT_THAT(gpu::vulkan::without_dead_calls(code, {}), testing::ElementsAreArray(code));
}

}  // namespace
}  // namespace samovar::test
