// Picks a row's experts, from the largest merit down. Each choice is a routed row. The grid is [row].
#version 460
#include "common.glsl"

layout(local_size_x = kRoutingLanes) in;
layout(push_constant) uniform Arguments { RoutingArguments the; };
layout(binding = 1) writeonly buffer Choices { Choice choices[]; };
layout(binding = 2) readonly buffer Scores { float all_scores[]; };
layout(binding = 3) readonly buffer Biases { float biases[]; };

shared float scores[kMostExperts];
shared uint merits[kMostExperts];
shared uint ranked[kMostExperts];

// As integers even NaNs have an order, so every rank gets an expert.
uint in_order(float x) { return x < 0 ? ~floatBitsToUint(x) : magnitude_bits(x) | 0x80000000u; }

float share_of(uint expert) {
  return the.by_sigmoid != 0 ? sigmoid(scores[expert]) : exp(scores[expert] - scores[ranked[0]]);
}

float total_share() {
  if (is_nan(scores[ranked[0]])) return scores[ranked[0]];
  if (the.renormalizes == 0 && the.by_sigmoid != 0) return 1;
  precise float total = 1e-20;
  for (uint rank = 0; rank < (the.renormalizes != 0 ? the.active_count : the.expert_count); ++rank)
    total += share_of(ranked[rank]);
  return total;
}

void main() {
  const uint row = gl_WorkGroupID.x;
  if (!has_row(the.counted, row)) return;
  for (uint expert = LANE; expert < the.expert_count; expert += kRoutingLanes) {
    const float score = all_scores[row_start(row, the.expert_count) + expert];
    scores[expert] = score;
    merits[expert] = in_order(the.has_bias != 0 ? sigmoid(score) + biases[expert] : score);
  }
  barrier();
  for (uint expert = LANE; expert < the.expert_count; expert += kRoutingLanes) {
    const uint merit = merits[expert];
    uint rank = 0;
    for (uint other = 0; other < the.expert_count; ++other)
      rank += uint(other < expert ? merits[other] >= merit : merits[other] > merit);
    ranked[rank] = expert;
  }
  barrier();
  for (uint rank = LANE; rank < the.active_count; rank += kRoutingLanes)
    choices[row * the.active_count + rank] = Choice(ranked[rank], share_of(ranked[rank]) / total_share() * the.factor);
}
