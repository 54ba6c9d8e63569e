#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/weight_formats.h"

namespace samovar::SAMOVAR_ISA {

Kernels kernel_table() {
  return {.name = kName,
          .strip_rows = kLanes,
          .panel_rows = kPanelRows,
          .for_weights = weight_kernels,
          .finish_panel = finish_panel,
          .for_cache =
              [](CacheType type) { return is_integer(type) ? integer_cache_kernels(type) : float_cache_kernels(type); },
          .softmax = softmax,
          .merge = merge,
          .add = add,
          .normalize = normalize,
          .rotate = rotate};
}

}  // namespace samovar::SAMOVAR_ISA
