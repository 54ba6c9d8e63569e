// The blocks of a vision transformer (ViT), in which each patch attends to all patches of its tile.
#pragma once

#include <optional>

#include "models/blocks/attention.h"
#include "models/vision/tower_builder.h"

namespace samovar {

// Those of every layer.
Heads read_tower_heads(TowerBuilder& tower);

// 2-D RoPE: the first half of a head's pairs turn with the patch's line, and the second with its column. Both halves
// have the same frequencies.
RopeTable read_axial_rope(TowerBuilder& tower, const Heads& heads, double usual_base);

// The KV write and attention. All layers take turns with one KV cache, since no later step reads it.
Value attend_to_patches(Value queries, Value keys, Value values, const Heads& heads, double scale);

// A whole attention block: attn_q, attn_k and attn_v, RoPE if there is any, attention, and attn_out.
Value vit_attention(Scope layer, Value x, const Heads& heads, std::optional<RopeId> rope = {});

}  // namespace samovar
