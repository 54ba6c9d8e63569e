// For tests that run once on each instruction set that this CPU has.
#pragma once

#include <gtest/gtest.h>

#include <ostream>

#include "backends/cpu/kernels/kernels.h"

namespace samovar {

inline void PrintTo(const Kernels& kernels, std::ostream* stream) { *stream << kernels.name; }

inline auto all_kernel_sets() { return testing::ValuesIn(usable_kernels().begin(), usable_kernels().end()); }

}  // namespace samovar
