// What both GEMM shaders share. Their grid is [expert][matrix rows][tokens]: workgroups that start together read the
// same weights. An expert may have more tokens than the grid covers, and its workgroups then take several turns.

layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 3) readonly buffer Addends { float addends[]; };
layout(binding = 6) readonly buffer Lists { uint lists[]; };  // for each expert, a count and that many routed rows

#define EXPERT gl_WorkGroupID.z

uint token_count;

// The shader defines this. It multiplies the workgroup's matrix rows with the tokens from `first_token` on.
void multiply_from(uint first_token);

// A token past the end reads as the last.
uint row_of(uint token) {
  const uint place = min(token, token_count - 1);
  return the.expert_count > 0 ? lists[EXPERT * the.list_stride + 1 + place] : place;
}

uint input_row_of(uint token) { return row_of(token) / the.rows_per_input; }

void multiply_all(uint tokens_in_turn) {
  token_count = the.expert_count > 0 ? lists[EXPERT * the.list_stride] : row_count(the.outlet);
  const uint own_first = gl_WorkGroupID.x * tokens_in_turn;
  if (own_first >= token_count) return;
  prepare_operands();
  for (uint first = own_first; first < token_count; first += gl_NumWorkGroups.x * tokens_in_turn) multiply_from(first);
}
