#include "models/blocks/prediction.h"

namespace samovar {

void nextn_block(ModelBuilder& model, const std::function<Value(Scope layer, Value x)>& decoder_layer) {
  const Scope block = model.prediction_layer();
  if (!model.has(block, "nextn.eh_proj")) return;
  PlanBuilder& ops = model.ops();
  const Value hidden = ops.begin_draft_pass();
  if (block.layer != ops.plan().layer_count || model.settings().size("embedding_length") != hidden.width) {
    fail(
        "{} is the prediction block of a model with {} layers of width {}, and this one has {} of width {}. Give -md "
        "the block that was made for it.",
        model.checkpoint().settings().source(), block.layer.value(), model.settings().size("embedding_length"),
        ops.plan().layer_count, hidden.width);
  }
  // A file with only the block repeats these tensors of its model.
  for (const char* repeated : {"token_embd", "output_norm", "output"}) model.skip(model.top(), repeated);

  const Value embedded =
      model.has(block, "nextn.embed_tokens")
          ? ops.embed({model.token_table(block, "nextn.embed_tokens", hidden.width), ops::Embed::By::token})
          : ops.embed_as_model();
  Value x = ops.join({rms_norm(block, "nextn.enorm", embedded), rms_norm(block, "nextn.hnorm", hidden)});
  x = decoder_layer(block, linear(block, "nextn.eh_proj", x, {hidden.width}));
  ops.plan().kv_caches.back().first_slot = 1;  // no hidden row precedes a sequence's first token
  x = rms_norm(block, "nextn.shared_head_norm", x);
  ops.write_hidden(x);
  if (model.has(block, "nextn.shared_head_head")) {
    linear(block, "nextn.shared_head_head", x, {ops.plan().vocabulary_size()});
  } else {
    ops.logits_as_model(x);
  }
  ops.end_draft_pass();
}

}  // namespace samovar
