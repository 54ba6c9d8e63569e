// What both GEMM shaders share: finding a workgroup's tokens. For MoE this is a grouped GEMM, with one matrix for each
// expert. The grid is [expert][matrix rows][tokens], so workgroups that start together read the same weights. An expert
// may have more tokens than the grid covers, and its workgroups then loop.

layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 3) readonly buffer Addends { float addends[]; };
// [expert][list_stride]: a count, then that many routed rows.
layout(binding = 6) readonly buffer Lists { uint lists[]; };

#define EXPERT gl_WorkGroupID.z

uint token_count;

// Defined by the including shader: multiplies the workgroup's matrix rows by its tokens from `first_token` on.
void multiply_from(uint first_token);

// The token's row in the result. A token past the end is treated as the last one.
uint row_of(uint token) {
  const uint place = min(token, token_count - 1);
  return args.expert_count > 0 ? lists[EXPERT * args.list_stride + 1 + place] : place;
}

uint input_row_of(uint token) { return row_of(token) / args.rows_per_input; }

void multiply_all(uint workgroup_tokens) {
  token_count = args.expert_count > 0 ? lists[EXPERT * args.list_stride] : row_count(args.epilogue);
  const uint own_first = gl_WorkGroupID.x * workgroup_tokens;
  if (own_first >= token_count) return;
  prepare_operands();
  for (uint first = own_first; first < token_count; first += gl_NumWorkGroups.x * workgroup_tokens)
    multiply_from(first);
}
