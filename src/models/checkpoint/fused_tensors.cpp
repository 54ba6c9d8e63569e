#include "models/checkpoint/fused_tensors.h"

#include <algorithm>
#include <numeric>

namespace samovar {
namespace {

// All parts after the first have the same number of rows, so a part's offset follows from its own size and the total.
struct Fusion {
  std::string_view fused;
  std::vector<std::string_view> parts;
};

const std::vector<Fusion>& all_fusions() {
  static const std::vector<Fusion> kFusions{
      {"attn_qkv", {"attn_q", "attn_k", "attn_v"}},           {"attn_qkv_gate", {"attn_qkv", "attn_gate"}},
      {"ssm_beta_alpha", {"ssm_beta", "ssm_alpha"}},          {"ffn_up", {"ffn_gate", "ffn_up"}},
      {"ffn_gate_up_exps", {"ffn_gate_exps", "ffn_up_exps"}},
  };
  return kFusions;
}

struct PartOfFusion {
  TensorName fused;
  size_t index;
  size_t count;
};

// The fused tensor that holds `name`, if any. The suffix matters: a fused matrix may still have a separate bias for
// each part.
std::optional<PartOfFusion> find_fusion(const TensorFinder& finder, const TensorName& name) {
  for (const Fusion& fusion : all_fusions()) {
    const auto part = std::ranges::find(fusion.parts, name.stem);
    if (part == fusion.parts.end()) continue;
    const TensorName fused{name.layer, name.expert, fusion.fused, name.suffix};
    if (!finder.has(fused) || finder.has({name.layer, name.expert, fusion.parts.front(), "weight"})) continue;
    return PartOfFusion{fused, static_cast<size_t>(part - fusion.parts.begin()), fusion.parts.size()};
  }
  return {};
}

size_t rows_in(const FoundTensor& found, bool is_matrix) {
  const std::vector<uint64_t>& shape = found.tensor->shape;
  const size_t from_end = is_matrix && !found.layout.is_transposed ? 2 : 1;
  return shape.size() < from_end ? 0 : shape[shape.size() - from_end];
}

}  // namespace

bool FusedTensors::has(const TensorName& name) const { return finder_.has(name) || find_fusion(finder_, name); }

RowsInTensor FusedTensors::locate(const TensorName& name, size_t rows) {
  const RowsInTensor itself{name, 0, rows};
  const std::optional<PartOfFusion> part = find_fusion(finder_, name);
  if (!part) return itself;
  const FoundTensor fused = finder_.require(part->fused);
  const size_t total = rows_in(fused, name.suffix == "weight");
  const size_t rows_to_end = (part->count - part->index) * rows;
  if (total <= (part->index == 0 ? rows : rows_to_end)) return itself;
  located_[fused.tensor].total = total;
  located_[fused.tensor].rows.at(part->index) = rows;
  return {part->fused, part->index == 0 ? 0 : total - rows_to_end, total};
}

void FusedTensors::skip(const TensorName& name) {
  if (const auto part = find_fusion(finder_, name)) located_[finder_.require(part->fused).tensor].has_skipped = true;
}

void FusedTensors::check_sizes() const {
  for (const auto& [tensor, parts] : located_) {
    const size_t wanted = std::accumulate(parts.rows.begin(), parts.rows.end(), size_t{0});
    if (wanted == parts.total || parts.has_skipped) continue;
    fail("{}: tensor {} has {} rows, but the model's settings call for {}. The model is damaged.", tensor->file,
         tensor->name, parts.total, wanted);
  }
}

}  // namespace samovar
