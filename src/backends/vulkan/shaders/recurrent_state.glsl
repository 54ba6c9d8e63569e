// The main() of the shaders with a recurrent state. A lane keeps its part of the state in registers, and applies a
// run's tokens to it one by one. Prefill, decode and the replay of accepted draft tokens therefore give the same bits.

layout(local_size_x = kStateLanes) in;
layout(push_constant) uniform Arguments { StateArguments args; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Runs { StateRun runs[]; };
layout(binding = 3) readonly buffer Saves { StateSave saves[]; };
layout(binding = 4) readonly buffer Order { uint order[]; };

// Defined by the including shader. A token's inputs are fetched while the token before it is applied, so that the chain
// of tokens does not wait for memory. take_fetched() makes them the current ones.
void load_state(uvec2 page, bool resumes);
void fetch_token(uint row);
void take_fetched();
void apply_token(uint row);
void save_state(uvec2 page);

// A replay applies the accepted draft tokens of the previous step to the state. It reads the inputs that were saved
// then (the journals, see state_stages.cpp), and writes no results.
bool is_replay() { return args.count_index == kReplays; }

uint row_of(uint token) { return is_replay() ? token : order[token]; }

void main() {
  if (gl_WorkGroupID.z >= counts[args.count_index]) return;
  const StateRun run = runs[gl_WorkGroupID.z];
  if (run.first_token == run.token_end) return;
  load_state(run.state, run.resumes != 0);
  fetch_token(row_of(run.first_token));
  take_fetched();
  uint save = run.first_save;
  for (uint token = run.first_token; token < run.token_end; ++token) {
    fetch_token(row_of(min(token + 1, run.token_end - 1)));
    apply_token(row_of(token));
    take_fetched();
    for (; save < run.save_end && saves[save].last_token == token; ++save) save_state(saves[save].state);
  }
}
