// Llama 2 and 3, Mistral and SmolLM2, and the families that differ from them in one detail of their attention.
#include <functional>

#include "models/decoder.h"

namespace samovar {
namespace {

void describe_layers(ModelBuilder& model, const DecoderConfig& config,
                     const std::function<AttentionOptions(Scope)>& attention_of) {
  Value x = model.embed_tokens(config.width);
  for (const Scope layer : model.layers()) {
    x = x + self_attention(layer, rms_norm(layer, "attn_norm", x), attention_of(layer));
    x = x + gated_mlp(layer, rms_norm(layer, "ffn_norm", x), config.activation);
  }
  model.logits(rms_norm(model.top(), "output_norm", x));
}

// Qwen2 only adds biases to queries, keys and values.
void describe_llama(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  describe_layers(model, config, [&](Scope layer) { return config.attention(layer); });
}

// Beyond the original context, queries grow.
void describe_mistral3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  RopeTable growing = model.ops().plan()[config.rope];
  if (model.settings().real("attention.temperature_scale").value_or(0) != 0) {
    growing.growth = model.settings().positive("attention.temperature_scale");
    growing.original_context = model.settings().size("rope.scaling.original_context_length");
  }
  const RopeId query_rope = model.ops().add(growing);
  describe_layers(model, config, [&](Scope layer) {
    AttentionOptions options = config.attention(layer);
    options.query_rope = query_rope;
    return options;
  });
}

// Some layers know no positions.
void describe_smollm3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  const ModelSettings& settings = model.settings();
  const Settings::Integers usual = periodic_layers(config.windows.size(), 4);
  Settings::Integers turns = usual;
  for (size_t layer = 0; settings.has("rope.layers") && layer < turns.size(); ++layer) {
    turns[layer] = settings.count_at("rope.layers", layer) != 0 ? 1 : 0;
  }
  settings.mark_own("rope.layers", turns == usual);
  describe_layers(model, config, [&](Scope layer) {
    AttentionOptions options = config.attention(layer);
    if (turns[*layer.layer] == 0) options.rope.reset();
    return options;
  });
}

void translate_smollm3(ModelSettings& settings) {
  if (!settings.has("rope.layers")) {
    settings.derive("rope.layers",
                    periodic_layers(settings.block_count(), settings.config_size("no_rope_layer_interval")));
  }
  if (settings.config().flag("use_sliding_window") == true && !settings.config().has("layer_types")) {
    settings.refuse("use_sliding_window", "needs layer_types");
  }
}

}  // namespace

Family llama_family() {
  return with_decoder_names({.architecture = "llama",
                             .model_types = {"llama", "mistral"},
                             .describe = describe_llama,
                             .defaults = R"({"rms_norm_eps": 1e-6})",
                             .gguf_interleaves_rotary_rows = true});
}

Family qwen2_family() {
  return with_decoder_names({.architecture = "qwen2",
                             .model_types = {"qwen2"},
                             .describe = describe_llama,
                             .defaults = R"({"rms_norm_eps": 1e-6, "use_sliding_window": false})"});
}

Family mistral3_family() {
  return with_decoder_names({.architecture = "mistral3",
                             .model_types = {"ministral3"},
                             .describe = describe_mistral3,
                             .defaults = R"({"rms_norm_eps": 1e-5, "head_dim": 128})",
                             .settings = {{"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"}},
                             .gguf_interleaves_rotary_rows = true});
}

Family smollm3_family() {
  return with_decoder_names({.architecture = "smollm3",
                             .model_types = {"smollm3"},
                             .describe = describe_smollm3,
                             .translate = translate_smollm3,
                             .defaults = R"({"rms_norm_eps": 1e-6, "rope_theta": 2e6, "use_sliding_window": false,
                                             "no_rope_layer_interval": 4})",
                             .settings = {{"rope.layers", "no_rope_layers"}},
                             .gguf_interleaves_rotary_rows = true});
}

}  // namespace samovar
