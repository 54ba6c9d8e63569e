// Appends ops to a plan and works out their widths. Callers have already checked the checkpoint's shapes, so a mismatch
// here is a bug in a model family's code, and aborts.
#pragma once

#include <map>

#include "plan/plan.h"

namespace samovar {

class PlanBuilder;

// A handle to an op's result, with which a family writes `x = x + attention(x)`.
struct Value {
  PlanBuilder* builder;
  ValueId id;
  size_t width;
};

Value operator+(Value left, Value right);
Value operator*(Value x, double factor);

class PlanBuilder {
 public:
  PlanBuilder() = default;
  explicit PlanBuilder(Plan plan) : plan_(std::move(plan)) {}  // to add a prediction block to a finished plan

  // Equal weights and tables get one id, so a tied embedding is held once.
  WeightId add(const Weight& weight);
  RopeId add(const RopeTable& table);

  // The following ops belong to `layer`, unless a later layer has already begun. With nullopt, they come after the last
  // layer if all layers have begun, and otherwise stay in the current one.
  void enter_layer(std::optional<size_t> layer);

  Value embed(const ops::Embed& op);
  // Columns of the media rows. Slots with a token get zeros from the first, and keep their row of `x` in the second.
  Value read_media(size_t first_column, size_t width);
  Value replace_with_media(Value x);
  Value clamp(Value x, const ops::Clamp& op);
  Value norm(Value x, const ops::Norm& op);
  Value linear(Value x, const ops::Linear& op);
  // The output projection of an attention, MLP or recurrent block. Tensor parallelism shards the block from here back
  // to its first projections.
  Value end_block(Value x, const Projection& projection);
  Value moe(Value x, Value scores, ops::Moe op);
  Value sum(Value left, Value right);
  Value scale(Value x, float factor);
  Value gate(Value gate, Activation activation, Value x);
  Value slice(Value x, const ops::Slice& op);
  Value join(const std::vector<Value>& parts, size_t section_count = 1);
  Value rope(Value x, const ops::Rope& op);
  KvCacheId write_kv(Value keys, Value values, const KvCache& kv_cache);
  void rewrite_kv(Value keys, Value values,
                  KvCacheId kv_cache);  // for an encoder, whose layers can take turns with one
  Value attend(Value queries, const ops::Attention& op);
  Value convolve(Value x, const ops::Convolve& op);
  Value recur(const std::vector<Value>& inputs, const ops::Recur& op);

  // A prediction block is described after the model's output head, between these two calls. The first returns the
  // hidden row that the block takes. The second extends the model's pass by what the block needs of it.
  Value begin_draft_pass();
  void end_draft_pass();
  Value embed_as_model();          // the model's own token embedding, not scaled
  Value logits_as_model(Value x);  // the model's own output head
  void write_hidden(Value x);

  Plan& plan() { return plan_; }

 private:
  Value append(Op op);

  Plan plan_;
  std::map<std::pair<const Tensor*, size_t>, std::vector<WeightId>> weights_at_;  // by tensor and first row
};

}  // namespace samovar
