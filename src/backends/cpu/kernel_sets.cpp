// Runtime dispatch: the instruction sets in the binary, and the CPU features that each needs. cmake/kernels.cmake has
// the matching compiler flags.
#include <cstdlib>
#include <string>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernels/kernels.h"
#include "base/error.h"
#include "base/platform.h"

namespace samovar {

// clang-format off
namespace avx512vnni { Kernels kernel_table(); }
namespace avx512 { Kernels kernel_table(); }
namespace avxvnni { Kernels kernel_table(); }
namespace avx2 { Kernels kernel_table(); }
namespace i8mm { Kernels kernel_table(); }
namespace dotprod { Kernels kernel_table(); }
namespace portable { Kernels kernel_table(); }
// clang-format on

std::span<const Kernels> usable_kernels() {
  static const std::vector<Kernels> kSets = [] {
    std::vector<Kernels> sets;
#if defined(__x86_64__)
    // Every CPU with AVX2 and FMA has F16C, which not every compiler can ask about.
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (has_avx512 && __builtin_cpu_supports("avx512vnni")) sets.push_back(avx512vnni::kernel_table());
    if (has_avx512) sets.push_back(avx512::kernel_table());
    if (has_avx2 && has_avx_vnni()) sets.push_back(avxvnni::kernel_table());
    if (has_avx2) sets.push_back(avx2::kernel_table());
#elif defined(__aarch64__)
    const ArmFeatures arm = arm_features();
    if (arm.dotprod && arm.i8mm) sets.push_back(i8mm::kernel_table());
    if (arm.dotprod) sets.push_back(dotprod::kernel_table());
#endif
    sets.push_back(portable::kernel_table());
    return sets;
  }();
  return kSets;
}

std::string describe_device(const Kernels& kernels) {
#if defined(__x86_64__)
  return "x86-64 " + std::string(kernels.name);
#elif defined(__aarch64__)
  return "arm64 " + std::string(kernels.name);
#else
  return std::string(kernels.name);
#endif
}

const Kernels& chosen_kernels() {
  const char* wanted = std::getenv("SAMOVAR_ISA");
  if (wanted == nullptr || *wanted == '\0') return usable_kernels().front();
  std::string choices;
  for (const Kernels& kernels : usable_kernels()) {
    if (kernels.name == wanted) return kernels;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", kernels.name);
  }
  fail("SAMOVAR_ISA is '{}', which this CPU cannot run. Unset it, or use one of {}.", wanted, choices);
}

}  // namespace samovar
