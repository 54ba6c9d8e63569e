// The main() of the shaders with a recurrent state. A lane keeps its part of the state in registers, and applies a
// run's tokens to it one by one. Prefill, decode and the replay of accepted draft tokens therefore give the same bits.

layout(local_size_x = kStateLanes) in;
layout(push_constant) uniform Arguments { StateArguments args; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Runs { StateRun runs[]; };
layout(binding = 3) readonly buffer Saves { StateSave saves[]; };
layout(binding = 4) readonly buffer Order { uint order[]; };

// Defined by the including shader.
void load_state(uvec2 page, bool resumes);
void apply_token(uint row);
void save_state(uvec2 page);

// A replay applies the accepted draft tokens of the previous step to the state. It reads the inputs that were saved
// then (the journals, see state_stages.cpp), and writes no results.
bool is_replay() { return args.count_index == kReplays; }

void main() {
  if (gl_WorkGroupID.z >= counts[args.count_index]) return;
  const StateRun run = runs[gl_WorkGroupID.z];
  load_state(run.state, run.resumes != 0);
  uint save = run.first_save;
  for (uint token = run.first_token; token < run.token_end; ++token) {
    apply_token(is_replay() ? token : order[token]);
    for (; save < run.save_end && saves[save].last_token == token; ++save) save_state(saves[save].state);
  }
}
