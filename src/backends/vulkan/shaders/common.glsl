// What every shader starts with.
//
// Same tokens, same logits: sums are `precise` and have one order, whatever the batch. No shader uses atomics, so
// none depends on the order in which workgroups run. Only those that include tiles.glsl know of subgroups.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require

// SignedZeroInfNanPreserve: a NaN must reach the logits, where it ends the request.
spirv_execution_mode(capabilities = [4466], 4461, 32);

#include "interface.glsl"

layout(binding = 0) readonly buffer Counts { uint counts[kCountKinds]; };

// Weights, pages and states are reached by address, so they can be larger than a binding, and can grow between steps.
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
uint row_count(Outlet outlet) { return counts[outlet.counted] * outlet.repeat; }

// Nothing is launched without rows, so the first needs no look at the counts, for which a lone token would wait.
bool has_row(uint counted, uint row) { return row == 0 || row < counts[counted]; }
bool has_row(Outlet outlet, uint row) { return row < outlet.repeat || row < row_count(outlet); }

uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7FFFFFFFu; }  // ordered, with NaN above all
bool is_nan(float x) { return magnitude_bits(x) > 0x7F800000u; }

float sigmoid(float x) {
  precise float result = 1 / (1 + exp(-x));
  return result;
}

// For sums in global variables, which glslang cannot mark as `precise`.
float added(float left, float right) {
  precise float sum = left + right;
  return sum;
}

// sum + dot(left, right), one product after the other.
float add_products(float sum, vec4 left, vec4 right) {
  precise float result = fma(left.w, right.w, fma(left.z, right.z, fma(left.y, right.y, fma(left.x, right.x, sum))));
  return result;
}
