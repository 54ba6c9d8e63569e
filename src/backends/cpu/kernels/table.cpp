#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {

Kernels kernel_table() {
  return {.name = SAMOVAR_ISA_NAME,
          .strip_rows = kLanes,
          .panel_rows = kPanelRows,
          .for_weights =
              [](BlockType type) {
                return format_of(type).weights == 1 ? float_weight_kernels(type) : integer_weight_kernels(type);
              },
          .finish_panel = finish_panel,
          .for_cache =
              [](CacheType type) { return is_integer(type) ? integer_cache_kernels(type) : float_cache_kernels(type); },
          .softmax = softmax,
          .merge = merge,
          .convolve = convolve,
          .recur = recur,
          .add = add,
          .add_scaled = add_scaled,
          .scale = scale,
          .gate = gate,
          .normalize = normalize,
          .rotate = rotate,
          .read_memory = read_memory,
          .multiply_in_vain = multiply_in_vain};
}

}  // namespace samovar::SAMOVAR_ISA
