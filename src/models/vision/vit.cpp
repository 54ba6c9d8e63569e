#include "models/vision/vit.h"

#include <cmath>

namespace samovar {

Heads read_tower_heads(TowerBuilder& tower) {
  if (tower.model().layers().empty()) tower.settings().refuse("block_count", "leaves the tower no layer");
  return Heads::read(tower.model().layers().front());
}

RopeTable read_axial_rope(TowerBuilder& tower, const Heads& heads, double usual_base) {
  const ModelSettings& settings = tower.settings();
  if (heads.size % 4 != 0) settings.refuse("attention.head_count", "leaves 2-D RoPE no whole pairs to turn");
  constexpr std::string_view kType = "vision_config.rope_parameters.rope_type";
  if (settings.config_to_read(kType).text(kType) != "default") tower.require(kType, std::string("axial"));
  const double base = settings.read_extension("rope.freq_base", usual_base);
  RopeTable table;
  for (const Axis axis : {Axis::line, Axis::column}) {
    for (size_t i = 0; i < heads.size; i += 4) {
      table.frequencies.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(heads.size)));
      table.axes.push_back(axis);
    }
  }
  return table;
}

Value attend_to_patches(Value queries, Value keys, Value values, const Heads& heads, double scale) {
  PlanBuilder& ops = *queries.builder;
  if (ops.plan().kv_caches.empty()) {
    ops.write_kv(keys, values, {.head_count = heads.kv_count, .keys = {heads.size}, .values = {heads.size}});
  } else {
    ops.rewrite_kv(keys, values, KvCacheId{});
  }
  return ops.attend(
      queries,
      {.kv_cache = KvCacheId{}, .head_count = heads.count, .scale = static_cast<float>(scale), .is_causal = false});
}

Value vit_attention(Scope layer, Value x, const Heads& heads, std::optional<RopeId> rope) {
  const size_t kv_width = heads.kv_count * heads.size;
  Value queries = linear(layer, "attn_q", x, {.count = heads.count * heads.size, .rope_head_size = heads.size});
  Value keys = linear(layer, "attn_k", x, {.count = kv_width, .rope_head_size = heads.size});
  const Value values = linear(layer, "attn_v", x, {kv_width});
  if (rope) {
    queries = layer.model.ops().rope(queries, {*rope, heads.size});
    keys = layer.model.ops().rope(keys, {*rope, heads.size});
  }
  const Value attended = attend_to_patches(queries, keys, values, heads, 1 / std::sqrt(heads.size));
  return block_output(layer, "attn_out", attended, {x.width});
}

}  // namespace samovar
