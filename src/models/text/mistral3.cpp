// Ministral 3: Llama with Llama 4's attention temperature scaling. Beyond the original context, queries are scaled up
// with the logarithm of their position. The queries get a RoPE table of their own that includes this factor.
#include "models/text/llama.h"

namespace samovar {
namespace {

void describe_mistral3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  RopeTable query_table = model.ops().plan()[config.rope];
  if (model.settings().real("attention.temperature_scale").value_or(0) != 0) {
    query_table.growth = model.settings().positive("attention.temperature_scale");
    query_table.original_context = model.settings().size("rope.scaling.original_context_length");
  }
  const RopeId query_rope = model.ops().add(query_table);
  describe_llama_layers(model, config, [&](Scope layer) {
    AttentionOptions options = config.attention(layer);
    options.query_rope = query_rope;
    return options;
  });
}

}  // namespace

Family mistral3_family() {
  return with_decoder_aliases({.architecture = "mistral3",
                               .model_types = {"ministral3"},
                               .describe = describe_mistral3,
                               .defaults = R"({"rms_norm_eps": 1e-5, "head_dim": 128})",
                               .settings = {{"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"}},
                               .gguf_interleaves_rope_rows = true});
}

}  // namespace samovar
