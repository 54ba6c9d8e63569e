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
    {{1, "x86-64 avx512vnni"}, 0x973654BBE865F3EBU}, {{1, "x86-64 avx512"}, 0x973654BBE865F3EBU},
    {{1, "x86-64 avxvnni"}, 0x23C7EA9523D610F0U},    {{1, "x86-64 avx2"}, 0x23C7EA9523D610F0U},
    {{1, "x86-64 portable"}, 0x2945523E818800CDU},   {{1, "arm64 i8mm"}, 0x6CFB66BE7AEE78FFU},
    {{1, "arm64 dotprod"}, 0x6CFB66BE7AEE78FFU},     {{1, "arm64 portable"}, 0x678EEB7623B0714EU},
};

const Hashes kRecordedLowBitHashes{
    {{1, "x86-64 avx512vnni"}, 0x402DD5BFD870C9E2U}, {{1, "x86-64 avx512"}, 0x402DD5BFD870C9E2U},
    {{1, "x86-64 avxvnni"}, 0x402DD5BFD870C9E2U},    {{1, "x86-64 avx2"}, 0x402DD5BFD870C9E2U},
    {{1, "x86-64 portable"}, 0xF627A82019B1CA4U},    {{1, "arm64 i8mm"}, 0x402DD5BFD870C9E2U},
    {{1, "arm64 dotprod"}, 0x402DD5BFD870C9E2U},     {{1, "arm64 portable"}, 0xF627A82019B1CA4U},
};

class StoredPagesTest : public testing::TestWithParam<Kernels> {
 protected:
  static void expect_recorded(const std::vector<Sample>& samples, const Hashes& hashes) {
    const uint64_t hash = hash_of_samples(samples, [](const Plan& plan, const BackendLimits& limits) {
      return make_cpu_backend(plan, limits, {1, &GetParam()});
    });
    const std::string name = describe_device(GetParam());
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

INSTANTIATE_TEST_SUITE_P(Cpu, StoredPagesTest, testing::ValuesIn(usable_kernels().begin(), usable_kernels().end()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace samovar::test
