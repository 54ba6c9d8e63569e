// The kernel tables for tests that run once on each instruction set that this CPU has, or can emulate.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <vector>

#include "backends/cpu/kernels/kernels.h"

namespace samovar {

inline void PrintTo(const Kernels& kernels, std::ostream* stream) { *stream << kernels.name; }

#ifdef SAMOVAR_HAS_EMULATED_KERNELS
// clang-format off
namespace emulated_avx512vnni { Kernels kernel_table(); }
namespace emulated_avx512 { Kernels kernel_table(); }
namespace emulated_avxvnni { Kernels kernel_table(); }
// clang-format on
#endif

inline std::vector<Kernels> find_kernel_sets() {
  std::vector<Kernels> sets(usable_kernels().begin(), usable_kernels().end());
#ifdef SAMOVAR_HAS_EMULATED_KERNELS
  const auto is_native = [](std::string_view name) {
    return std::ranges::count(usable_kernels(), name, &Kernels::name) > 0;
  };
  for (const auto table :
       {emulated_avx512vnni::kernel_table, emulated_avx512::kernel_table, emulated_avxvnni::kernel_table}) {
    if (is_native("avx2") && !is_native(table().name.substr(std::size("emulated")))) sets.push_back(table());
  }
#endif
  return sets;
}

inline const std::vector<Kernels>& all_kernel_sets() {
  static const std::vector<Kernels> kSets = find_kernel_sets();
  return kSets;
}

}  // namespace samovar
