// Arm with dotprod: Cortex-A76 and Graviton 2 on, Apple M1.
#pragma once

#include "backends/cpu/kernels/dotprod/common.h"
#include "backends/cpu/kernels/single_rows.h"
