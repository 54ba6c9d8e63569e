// Checks that logits and KV pages keep their bits for as long as kArithmeticVersion does. The disk cache relies on
// that.
#include <gtest/gtest.h>

#include <map>

#include "backends/arithmetic_samples.h"
#include "backends/cpu/cpu_backend.h"
#include "support/kernel_sets.h"
#include "support/sanitizers.h"

namespace samovar::test {
namespace {

using Hashes = std::map<std::pair<int, std::string_view>, uint64_t>;

// By version and device. Never change one hash alone: raise kArithmeticVersion, and replace them all.
const Hashes kRecordedHashes{
    {{2, "x86-64 avx512vnni"}, 0x53C1BFD91B9002B8U}, {{2, "x86-64 avx512"}, 0x53C1BFD91B9002B8U},
    {{2, "x86-64 avxvnni"}, 0x9D212950DEA2534BU},    {{2, "x86-64 avx2"}, 0x9D212950DEA2534BU},
    {{2, "x86-64 portable"}, 0x542D17A0605BC889U},   {{2, "arm64 i8mm"}, 0x5CD3AF1D741BCFB4U},
    {{2, "arm64 dotprod"}, 0x5CD3AF1D741BCFB4U},     {{2, "arm64 portable"}, 0xA140825A79DDAU},
};

const Hashes kRecordedLowBitHashes{
    {{2, "x86-64 avx512vnni"}, 0x5380F4BBDFD48014U}, {{2, "x86-64 avx512"}, 0x5380F4BBDFD48014U},
    {{2, "x86-64 avxvnni"}, 0x5380F4BBDFD48014U},    {{2, "x86-64 avx2"}, 0x5380F4BBDFD48014U},
    {{2, "x86-64 portable"}, 0x35358C8616706B8U},    {{2, "arm64 i8mm"}, 0xB4293DE1EB2DEDF2U},
    {{2, "arm64 dotprod"}, 0xB4293DE1EB2DEDF2U},     {{2, "arm64 portable"}, 0x35358C8616706B8U},
};

class StoredPagesTest : public testing::TestWithParam<Kernels> {
 protected:
  static void expect_recorded(const std::vector<Sample>& samples, const Hashes& hashes) {
    const uint64_t hash = hash_of_samples(samples, [](const Plan& plan, const BackendLimits& limits) {
      return make_cpu_backend(plan, limits, {1, &GetParam()});
    });
    std::string name = describe_device(GetParam());
    constexpr std::string_view kEmulated = "emulated_";  // SIMDe gives the real instructions' bits
    if (const size_t at = name.find(kEmulated); at != std::string::npos) name.erase(at, kEmulated.size());
    const auto recorded = hashes.find({kArithmeticVersion, name});
    EXPECT_TRUE(recorded != hashes.end() && recorded->second == hash)
        << "Logits or pages differ from those that users have stored. Raise kArithmeticVersion, and record "
        << fmt::format("{{{{VERSION, \"{}\"}}, 0x{:X}U}},", name, hash);
  }
};

TEST_P(StoredPagesTest, LogitsAndPagesMatchTheHashesOfTheArithmeticVersion) {
  if (kSanitized || !kHasRecordedWeights) GTEST_SKIP();
  expect_recorded(samples_of_every_kernel(), kRecordedHashes);
  expect_recorded({sample_of_types(kLowBitTypes)}, kRecordedLowBitHashes);
}

INSTANTIATE_TEST_SUITE_P(Cpu, StoredPagesTest, testing::ValuesIn(all_kernel_sets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace samovar::test
