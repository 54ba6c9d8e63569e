// The last step of attention. For decode rows it is the split-K reduction: it merges the partials of one pass's
// segments into the head's running partial. Prefill rows arrive already merged. After the last pass it applies the
// attention sink, divides by the softmax denominator, and undoes the Hadamard rotation of an integer cache. The grid is
// [row][head].
#version 460
#include "common.glsl"
#include "epilogue.glsl"
#include "hadamard.glsl"
#include "online_softmax.glsl"

layout(push_constant) uniform Arguments { MergeArguments args; };
layout(binding = 4) buffer Merged { float heads[]; };                // one partial for each [row][head]
layout(binding = 5) readonly buffer Partials { float partials[]; };  // [decode row][head][segment]
layout(binding = 6) readonly buffer Rows { StepRow rows[]; };
layout(binding = 7) readonly buffer Sinks { float sinks[]; };

#define HEAD gl_WorkGroupID.x

const uint kReadsAtOnce = 16;

float max_score = kNoScore;
float total = 0;

uint own_dimension(uint i) { return index_in(0, args.values.padded_size, i); }

void merge_pass(StepRow row) {
  const uint first = first_segment(args.mask, row);
  const uint end =
      min(divide_up(visible_end(args.mask, row, row.slot), kSegmentLength), first + args.mask.segment_count);
  [[dont_unroll]] for (uint next = max(first_visible(args.mask, row.slot) / kSegmentLength, first); next < end;
                       next += kReadsAtOnce) {
    vec2 summaries[kReadsAtOnce];
    float values[kReadsAtOnce][kLaneValues];
    UNROLLED(s, kReadsAtOnce) {
      const uint partial =
          partial_at(args.mask, row.decode_row, min(next + s, end - 1) - first, HEAD, args.values.padded_size);
      summaries[s] = vec2(partials[partial], partials[partial + 1]);
      UNROLLED(i, kLaneValues) values[s][i] = partials[partial + 4 + own_dimension(i)];
    }
    UNROLLED(s, kReadsAtOnce) {
      // Past the last segment, the factors (1, 0) leave the sums unchanged.
      const bool exists = next + s < end;
      const vec2 factors = exists ? merge_factors(max_score, summaries[s].x) : vec2(1, 0);
      total = merge_sums(total, summaries[s].y, factors);
      UNROLLED(i, kLaneValues) lane_values[i] = merge_sums(lane_values[i], values[s][i], factors);
    }
  }
}

void main() {
  if (!has_row(args.epilogue, ROW)) return;
  const StepRow row = rows[ROW];
  const bool is_merged = row.decode_row == kInPrefillRun;
  if (is_merged && args.is_last_pass == 0) return;
  const uint size = args.values.padded_size;
  const uint place = merged_at(args.mask, ROW, HEAD, size);

  UNROLLED(i, kLaneValues) lane_values[i] = 0;
  if (is_merged || args.mask.first_segment > 0) {
    max_score = heads[place];
    total = heads[place + 1];
    UNROLLED(i, kLaneValues) lane_values[i] = heads[place + 4 + own_dimension(i)];
  }
  if (!is_merged) merge_pass(row);

  if (args.is_last_pass == 0) {
    groupMemoryBarrier();
    barrier();  // every lane has read the partial that is overwritten next
    if (LANE < 2) heads[place + LANE] = LANE == 0 ? max_score : total;
    UNROLLED(i, kLaneValues) if (i * kLanes + LANE < size) heads[place + 4 + own_dimension(i)] = lane_values[i];
    return;
  }
  vec2 factors = vec2(1, 0);
  if (args.has_sinks != 0) factors = merge_factors(max_score, sinks[HEAD] * kLog2E);
  const float factor = args.values.scale * factors.x / merge_sums(total, 1, factors);
  UNROLLED(i, kLaneValues) lane_values[i] *= factor;
  if (args.values.type >= kCacheQ8) {
    UNROLLED(i, kLaneValues) head[i * kLanes + LANE] = lane_values[i];
    rotate_head(size);
    UNROLLED(i, kLaneValues) lane_values[i] = head[i * kLanes + LANE];
  }
  run_epilogue(args.epilogue, HEAD * args.values.size, (HEAD + 1) * args.values.size);
}
