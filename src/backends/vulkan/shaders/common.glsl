// Included first by every shader.
//
// Batch invariance: every sum is `precise` and has one order, whatever the batch. Atomics only count, so no result
// depends on the order in which lanes or workgroups run. Only shaders that include coopmat.glsl use subgroups.
//
// A lane is one invocation (thread) of a workgroup, and a quad is 16 bytes. Comments give grids as [z][y][x].
// The host may cut a long launch into parts, so only a launch with loops_over_x may read gl_NumWorkGroups.x.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require

// SignedZeroInfNanPreserve: a NaN must reach the logits, where it ends the request.
spirv_execution_mode(capabilities = [4466], 4461, 32);

#define Address uvec2
#include "backends/gpu/kernel_arguments.inc"
#include "interface.glsl"

layout(binding = 0) readonly buffer Counts { uint counts[kCountKinds]; };

// Weights, KV cache pages and recurrent states are accessed by buffer device address and not through bindings. They can
// thus exceed a binding's size limit, and can grow between steps.
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer WordPairs { uvec2 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer WordQuads { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { vec4 at[]; };

#define LANE gl_LocalInvocationID.x
#define UNROLLED(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)

const float kLog2E = 1.4426950409;

uint divide_up(uint count, uint step) { return (count + step - 1) / step; }
uint row_start(uint row, uint width) { return row * divide_up(width, kRowAlignment) * kRowAlignment; }
uint row_count(Epilogue epilogue) { return counts[epilogue.count_index] * epilogue.repeat; }

// A grid may be larger than the step, so workgroups check that their row exists. No kernel is launched without rows, so
// row 0 skips the load of the counts, which would add latency to a decode step.
bool has_row(uint count_index, uint row) { return row == 0 || row < counts[count_index]; }
bool has_row(Epilogue epilogue, uint row) { return row < epilogue.repeat || row < row_count(epilogue); }

uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7FFFFFFFu; }  // sorts like abs(x), with NaN above all
bool is_nan(float x) { return magnitude_bits(x) > 0x7F800000u; }

float sigmoid(float x) {
  precise float result = 1 / (1 + exp(-x));
  return result;
}

// A `precise` addition, for sums in global variables, which glslang cannot mark as `precise`.
float added(float left, float right) {
  precise float sum = left + right;
  return sum;
}

// sum + dot(left, right), with the products added in a fixed order.
float add_products(float sum, vec4 left, vec4 right) {
  precise float result = fma(left.w, right.w, fma(left.z, right.z, fma(left.y, right.y, fma(left.x, right.x, sum))));
  return result;
}
