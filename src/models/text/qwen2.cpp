// Qwen2 and Qwen2.5: Llama with biases on the Q, K and V projections. A projection takes its bias whenever the
// checkpoint has one, so Llama's description serves unchanged.
#include "models/text/llama.h"

namespace samovar {

Family qwen2_family() {
  return with_decoder_aliases({.architecture = "qwen2",
                               .model_types = {"qwen2"},
                               .describe = describe_llama,
                               .defaults = R"({"rms_norm_eps": 1e-6, "use_sliding_window": false})"});
}

}  // namespace samovar
