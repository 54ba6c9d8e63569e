#include "backends/check/cases.h"

#include <algorithm>

#include "base/overloaded.h"

namespace samovar::check {
namespace {

MaskKind mask_of(const ops::Attention& attention) {
  if (!attention.is_causal) return MaskKind::bidirectional;
  return attention.sees_whole_span ? MaskKind::whole_spans : MaskKind::causal;
}

// Collects the cases that a plan's ops need, each of them once.
class Needs {
 public:
  explicit Needs(const Plan& plan) : plan_(plan) {
    add(layers_case(BlockType::f32));
    if (!plan.takes_only_media()) add(norms_case(plan.ops.front().width));
    add(positions_case());
    if (!plan.takes_only_media() && plan.is_causal()) add(top_logits_case());
    if (plan.media_width > 0) add(media_case());
    if (plan.takes_only_media() && !plan.kv_caches.empty()) add(tower_case());
    // A wrong draft is only rejected, so a draft pass needs no check.
    for (const Op& op : std::span(plan.ops).first(plan.end_op(Pass::model))) add_for(op);
  }

  std::vector<Case> cases() && { return std::move(cases_); }

 private:
  void add(Case one) {
    if (std::ranges::count(cases_, one.name, &Case::name) == 0) cases_.push_back(std::move(one));
  }

  void add_for(const Weight& matrix) {
    add(weights_case(
        {matrix.type, matrix.columns % (gpu::is_quantized(matrix.type) ? 256 : 64) != 0, matrix.scale_count() > 0}));
    if (gpu::is_quantized(matrix.type)) add(layers_case(BlockType::q4_k));
  }

  void add_for(Activation activation) {
    const std::array usual{Activation::none, Activation::silu, Activation::gelu_tanh};
    if (std::ranges::count(usual, activation) == 0) add(rarer_ops_case());
  }

  void add_for(const Op& op) {
    // An op's experts all have the same form, or else stay on the CPU.
    const auto add_for_moe = [&](const ops::Moe& moe) {
      const ops::Expert& first = moe.experts.front();
      add_for(plan_[first.up.projection.matrix]);
      if (first.up.multiplier) add_for(plan_[first.up.multiplier->matrix]);
      add_for(plan_[first.down.matrix]);
      add_for(first.up.activation);
      add(experts_case(BlockType::f32));
      if (gpu::is_quantized(plan_[first.down.matrix].type)) add(experts_case(BlockType::q4_k));
      if (moe.router.by_sigmoid) add(rarer_ops_case());
    };
    const auto add_for_linear = [&](const ops::Linear& linear) {
      add_for(plan_[linear.projection.matrix]);
      if (linear.multiplier) add_for(plan_[linear.multiplier->matrix]);
      add_for(linear.activation);
    };
    const auto add_for_attention = [&](const ops::Attention& attention) {
      const KvCache& kv_cache = plan_[attention.kv_cache];
      add(attention_case(kv_cache, attention.head_count / kv_cache.head_count, mask_of(attention)));
      if (attention.sinks) add(rarer_ops_case());
    };
    const auto add_for_norm = [&](const ops::Norm& norm) {
      if (plan_.takes_only_media()) add(norms_case(norm.size));
    };
    const auto add_for_other = [&]<class Kind>(const Kind&) {
      if (std::is_same_v<Kind, ops::Gate> || std::is_same_v<Kind, ops::Slice> || std::is_same_v<Kind, ops::Join> ||
          std::is_same_v<Kind, ops::Scale>)
        add(rarer_ops_case());
    };
    std::visit(
        Overloaded{add_for_moe, add_for_linear, add_for_attention, add_for_norm,
                   [&](const ops::Clamp&) { add(media_case()); },
                   [&](const ops::Embed& embed) { add_for(plan_[embed.table]); },
                   [&](const ops::Recur& recur) { add(recurrence_case(recur.rule, recur.key_size, recur.value_size)); },
                   add_for_other},
        op.kind);
  }

  const Plan& plan_;
  std::vector<Case> cases_;
};

KvCache kv_cache_of(CacheType type, size_t head_size) { return {1, {head_size, type}, {head_size, type}}; }

void add_weight_cases(std::vector<Case>& cases) {
  for (const BlockFormat& format : block_formats()) cases.push_back(weights_case({format.type}));
  for (const BlockType type : {BlockType::f32, BlockType::f16, BlockType::q5_0, BlockType::q8_0, BlockType::mxfp4})
    cases.push_back(weights_case({.type = type, .is_ragged = true}));
  for (const BlockType type : {BlockType::f8_e4m3, BlockType::nvfp4})
    cases.push_back(weights_case({.type = type, .is_scaled = true}));
}

void add_attention_cases(std::vector<Case>& cases) {
  for (const CacheType type : kCacheTypes) cases.push_back(attention_case(kv_cache_of(type, 128), 4));
  KvCache windowed = kv_cache_of(CacheType::f16, 64);
  windowed.window = 1;
  KvCache latent = kv_cache_of(CacheType::f16, 576);
  latent.is_latent = true;
  cases.insert(cases.end(), {attention_case(kv_cache_of(CacheType::f16, 256), 2), attention_case(windowed, 8),
                             attention_case(windowed, 2, MaskKind::whole_spans), attention_case(latent, 16)});
  for (const size_t head_size : {64, 72})
    cases.push_back(attention_case(kv_cache_of(CacheType::f16, head_size), 1, MaskKind::bidirectional));
}

}  // namespace

std::vector<Case> cases_for(const Plan& plan) { return Needs(plan).cases(); }

std::vector<Case> all_cases(const DeviceInfo& device) {
  std::vector cases{layers_case(BlockType::f32),
                    layers_case(BlockType::q4_k),
                    norms_case(4096),
                    positions_case(),
                    top_logits_case(),
                    rarer_ops_case(),
                    media_case(),
                    tower_case(),
                    experts_case(BlockType::f32),
                    experts_case(BlockType::q4_k),
                    recurrence_case(ops::Recur::Rule::delta, 128, 128),
                    recurrence_case(ops::Recur::Rule::mamba, 128, 64)};
  if (device.integer_coopmat) cases.push_back(integer_coopmat_case());
  add_attention_cases(cases);
  add_weight_cases(cases);
  return cases;
}

}  // namespace samovar::check
