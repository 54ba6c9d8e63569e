// What every shader starts with.
//
// Same tokens, same logits: sums are `precise` and have one order, whatever the batch. No shader uses atomics or
// subgroups, so none depends on a subgroup's size or on the order in which workgroups run.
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
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { vec4 at[]; };

#define LANE gl_LocalInvocationID.x

const float kLog2E = 1.4426950409;

uint divide_up(uint count, uint step) { return (count + step - 1) / step; }
uint row_start(uint row, uint width) { return row * divide_up(width, kRowAlignment) * kRowAlignment; }
uint row_count(Outlet outlet) { return counts[outlet.counted] * outlet.repeat; }

uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7FFFFFFFu; }  // ordered, with NaN above all
bool is_nan(float x) { return magnitude_bits(x) > 0x7F800000u; }
float sigmoid(float x) { return 1 / (1 + exp(-x)); }

// sum + dot(left, right), one product after the other.
float add_products(float sum, vec4 left, vec4 right) {
  precise float result = fma(left.w, right.w, fma(left.z, right.z, fma(left.y, right.y, fma(left.x, right.x, sum))));
  return result;
}
