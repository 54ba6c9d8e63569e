// What the shaders with a state share. A lane keeps its part of the state in registers while a run's tokens pass
// through it one by one, so prompts, replies and replays have the same bits.

layout(local_size_x = kStateLanes) in;
layout(push_constant) uniform Arguments { StateArguments the; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Runs { StateRun runs[]; };
layout(binding = 3) readonly buffer Saves { StateSave saves[]; };
layout(binding = 4) readonly buffer Order { uint order[]; };

// The shader defines these.
void load_state(uvec2 page, bool resumes);
void take_row(uint row);
void save_state(uvec2 page);

// A replay's inputs are journals, and it has no results.
bool is_replay() { return the.counted == kReplays; }

void main() {
  if (gl_WorkGroupID.z >= counts[the.counted]) return;
  const StateRun run = runs[gl_WorkGroupID.z];
  load_state(run.state, run.resumes != 0);
  uint save = run.first_save;
  for (uint token = run.first_token; token < run.token_end; ++token) {
    take_row(is_replay() ? token : order[token]);
    for (; save < run.save_end && saves[save].last_token == token; ++save) save_state(saves[save].state);
  }
}
