// Arm with dotprod: since Cortex-A76, Graviton 2 and Apple M1.
#pragma once

#include "backends/cpu/kernels/dotprod/common.h"
#include "backends/cpu/kernels/single_rows.h"
