// The MoE router's top-k: chooses a token's experts by descending selection score, and computes their gate weights. The
// grid is [row].
#version 460
#include "common.glsl"

layout(local_size_x = kRoutingLanes) in;
layout(push_constant) uniform Arguments { RoutingArguments args; };
layout(binding = 1) writeonly buffer Choices { ExpertChoice choices[]; };     // [row][active_count]
layout(binding = 2) readonly buffer RouterLogits { float router_logits[]; };  // [row][expert]
layout(binding = 3) readonly buffer Biases { float biases[]; };

shared float logits[kMaxExperts];
shared uint selection_scores[kMaxExperts];
shared uint ranked[kMaxExperts];  // the experts, best first

// Maps a float to an integer with the same order. As integers even NaNs are ordered, so every rank gets an expert.
uint sortable_bits(float x) { return x < 0 ? ~floatBitsToUint(x) : magnitude_bits(x) | 0x80000000u; }

// Before normalization: a sigmoid, or the numerator of a softmax.
float gate_weight_of(uint expert) {
  return args.by_sigmoid != 0 ? sigmoid(logits[expert]) : exp(logits[expert] - logits[ranked[0]]);
}

// What the gate weights are divided by. A NaN logit is passed on.
float gate_weight_sum() {
  if (is_nan(logits[ranked[0]])) return logits[ranked[0]];
  if (args.renormalizes == 0 && args.by_sigmoid != 0) return 1;
  precise float total = 1e-20;
  for (uint rank = 0; rank < (args.renormalizes != 0 ? args.active_count : args.expert_count); ++rank)
    total += gate_weight_of(ranked[rank]);
  return total;
}

void main() {
  const uint row = gl_WorkGroupID.x;
  if (!has_row(args.count_index, row)) return;
  for (uint expert = LANE; expert < args.expert_count; expert += kRoutingLanes) {
    const float logit = router_logits[row_start(row, args.expert_count) + expert];
    logits[expert] = logit;
    selection_scores[expert] = sortable_bits(args.has_bias != 0 ? sigmoid(logit) + biases[expert] : logit);
  }
  barrier();
  for (uint expert = LANE; expert < args.expert_count; expert += kRoutingLanes) {
    const uint score = selection_scores[expert];
    uint rank = 0;
    for (uint other = 0; other < args.expert_count; ++other)
      rank += uint(other < expert ? selection_scores[other] >= score : selection_scores[other] > score);
    ranked[rank] = expert;
  }
  barrier();
  for (uint rank = LANE; rank < args.active_count; rank += kRoutingLanes)
    choices[row * args.active_count + rank] =
        ExpertChoice(ranked[rank], gate_weight_of(ranked[rank]) / gate_weight_sum() * args.factor);
}
