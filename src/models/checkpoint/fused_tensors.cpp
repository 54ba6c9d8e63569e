#include "models/checkpoint/fused_tensors.h"

#include <algorithm>
#include <numeric>

namespace samovar {
namespace {

// All parts but the first have the same number of rows, so each can be found from its own size.
struct Merge {
  std::string_view whole;
  std::vector<std::string_view> parts;
};

const std::vector<Merge>& all_merges() {
  static const std::vector<Merge> kMerges{
      {"attn_qkv", {"attn_q", "attn_k", "attn_v"}},           {"attn_qkv_gate", {"attn_qkv", "attn_gate"}},
      {"ssm_beta_alpha", {"ssm_beta", "ssm_alpha"}},          {"ffn_up", {"ffn_gate", "ffn_up"}},
      {"ffn_gate_up_exps", {"ffn_gate_exps", "ffn_up_exps"}},
  };
  return kMerges;
}

struct PartOfMerge {
  TensorName whole;
  size_t index;
  size_t count;
};

// A merged matrix may still have a bias for each part.
std::optional<PartOfMerge> merge_holding(const TensorFinder& finder, const TensorName& name) {
  for (const Merge& merge : all_merges()) {
    const auto part = std::ranges::find(merge.parts, name.stem);
    if (part == merge.parts.end()) continue;
    const TensorName whole{name.layer, name.expert, merge.whole, name.suffix};
    if (!finder.has(whole) || finder.has({name.layer, name.expert, merge.parts.front(), "weight"})) continue;
    return PartOfMerge{whole, static_cast<size_t>(part - merge.parts.begin()), merge.parts.size()};
  }
  return {};
}

size_t rows_in(const FoundTensor& found, bool is_matrix) {
  const std::vector<uint64_t>& shape = found.tensor->shape;
  const size_t from_end = is_matrix && !found.storage.is_transposed ? 2 : 1;
  return shape.size() < from_end ? 0 : shape[shape.size() - from_end];
}

}  // namespace

bool MergedTensors::has(const TensorName& name) const { return finder_.has(name) || merge_holding(finder_, name); }

RowsInTensor MergedTensors::locate(const TensorName& name, size_t rows) {
  const RowsInTensor itself{name, 0, rows};
  const std::optional<PartOfMerge> part = merge_holding(finder_, name);
  if (!part) return itself;
  const FoundTensor whole = finder_.require(part->whole);
  const size_t total = rows_in(whole, name.suffix == "weight");
  const size_t rows_to_end = (part->count - part->index) * rows;
  if (total <= (part->index == 0 ? rows : rows_to_end)) return itself;
  located_[whole.tensor].total = total;
  located_[whole.tensor].rows.at(part->index) = rows;
  return {part->whole, part->index == 0 ? 0 : total - rows_to_end, total};
}

void MergedTensors::skip(const TensorName& name) {
  if (const auto part = merge_holding(finder_, name)) located_[finder_.require(part->whole).tensor].has_skipped = true;
}

void MergedTensors::check_sizes() const {
  for (const auto& [tensor, parts] : located_) {
    const size_t wanted = std::accumulate(parts.rows.begin(), parts.rows.end(), size_t{0});
    if (wanted == parts.total || parts.has_skipped) continue;
    fail("{}: tensor {} has {} rows, but the model's settings call for {}. The model is damaged.", tensor->file,
         tensor->name, parts.total, wanted);
  }
}

}  // namespace samovar
