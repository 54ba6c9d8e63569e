// SmolLM3: Llama in which some layers, by default every fourth, have no positional encoding (NoPE).
#include "models/text/llama.h"

namespace samovar {
namespace {

void describe_smollm3(ModelBuilder& model) {
  const auto config = DecoderConfig::read(model);
  const ModelSettings& settings = model.settings();
  const Settings::Integers default_pattern = periodic_layers(config.windows.size(), 4);
  Settings::Integers has_rope = default_pattern;
  for (size_t layer = 0; settings.has("rope.layers") && layer < has_rope.size(); ++layer) {
    has_rope[layer] = settings.count_at("rope.layers", layer) != 0 ? 1 : 0;
  }
  settings.mark_extension("rope.layers", has_rope == default_pattern);
  describe_llama_layers(model, config, [&](Scope layer) {
    AttentionOptions options = config.attention(layer);
    if (has_rope[*layer.layer] == 0) options.rope.reset();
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

Family smollm3_family() {
  return with_decoder_aliases({.architecture = "smollm3",
                               .model_types = {"smollm3"},
                               .describe = describe_smollm3,
                               .translate = translate_smollm3,
                               .defaults = R"({"rms_norm_eps": 1e-6, "rope_theta": 2e6, "use_sliding_window": false,
                                             "no_rope_layer_interval": 4})",
                               .settings = {{"rope.layers", "no_rope_layers"}},
                               .gguf_interleaves_rope_rows = true});
}

}  // namespace samovar
