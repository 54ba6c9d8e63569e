// Builds the table of kernels for the instruction set that this folder is being compiled for.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {

Kernels kernel_table() {
  return {.name = SAMOVAR_ISA_NAME,
          .strip_rows = kLanes,
          .panel_rows = kPanelRows,
          .for_weights =
              [](BlockType type) {
                return format_of(type).weights == 1 ? float_matmul_kernels(type) : quantized_matmul_kernels(type);
              },
          .in_int16 = int16_matmul_kernels,
          .epilogue = epilogue,
          .for_cache =
              [](CacheType type) {
                if (type == CacheType::f16) return int16_cache_kernels();
                return is_integer(type) ? quantized_cache_kernels(type) : float_cache_kernels(type);
              },
          .softmax = softmax,
          .merge = merge,
          .convolve = convolve,
          .recur = recur,
          .add = add,
          .add_scaled = add_scaled,
          .scale = scale,
          .gate = gate,
          .normalize = normalize,
          .rope = rope,
          .read_memory = read_memory,
          .multiply_at_peak = multiply_at_peak};
}

}  // namespace samovar::SAMOVAR_ISA
