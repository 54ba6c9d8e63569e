// A model family (architecture): the function that describes its forward pass, and how its Hugging Face checkpoints
// differ from GGUF files. Families name settings and tensors as GGUF does. To add one, write its file under text/,
// declare it below and list it in families.cpp; see docs/adding-a-family.md.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/weight.h"

namespace samovar {

class ModelBuilder;
class ModelSettings;

// The config.json key for a GGUF key. If a GGUF key has several aliases, the first that the checkpoint has is used.
struct SettingAlias {
  std::string_view gguf;  // without the "ARCHITECTURE." prefix
  std::string_view hugging_face;
};

// How a Hugging Face tensor stores the weight that a GGUF name stands for.
struct TensorLayout {
  enum class Part { whole, first_half, second_half, even, odd };
  Part part = Part::whole;  // which of the tensor's rows hold the weight
  bool is_transposed = false;
  ValueTransform change = ValueTransform::none;  // applied to each stored number
  bool may_be_transposed = false;                // checkpoints differ, and the tensor's shape tells
};

// The Hugging Face name of a GGUF tensor, both without .weight or .bias. '#' stands for the layer's index, and '@' for
// the expert's.
struct TensorAlias {
  std::string gguf;
  std::string hugging_face;
  TensorLayout layout;
};

struct Family {
  std::string_view architecture;               // GGUF's general.architecture
  std::vector<std::string_view> model_types;   // config.json's model_type, or that of its text model
  void (*describe)(ModelBuilder& model);       // appends the forward pass to the plan
  void (*translate)(ModelSettings& settings);  // optional: computes GGUF settings from config.json
  // Optional: appends the draft pass of a multi-token prediction block, if the checkpoint has one.
  void (*describe_prediction)(ModelBuilder& model);
  // Set for an assistant, whose whole checkpoint is a prediction block: the architecture of the models that it serves.
  std::string_view assists;

  std::string_view defaults = "{}";  // JSON: transformers' defaults for keys that config.json lacks
  std::vector<SettingAlias> settings;
  std::vector<TensorAlias> tensors;
  // The prefix of most tensor aliases, such as "model.". A checkpoint may have another prefix, or none.
  std::string_view base_model_prefix;
  bool is_encoder = false;   // outputs hidden states, and cannot generate
  bool has_experts = false;  // is a mixture of experts (MoE)
  // Its GGUF files permute the rows of the Q and K matrices, so that the two dimensions of each RoPE pair are adjacent.
  bool gguf_interleaves_rope_rows = false;
  bool allows_partial_rope = false;  // RoPE may rotate only the first part of each head
  // By default, the ends of YaRN's ramp are not rounded to whole dimensions.
  bool yarn_skips_truncation = false;
  bool has_mrope = false;  // RoPE's frequencies take turns among time, line and column (interleaved M-RoPE)

  // Set for a vision tower (see vision/tower_builder.h): the modules of a Hugging Face model that make it up.
  std::vector<std::string_view> tower_modules;
  bool is_tower() const { return !tower_modules.empty(); }
};

Family llama_family();
Family qwen2_family();
Family qwen3_family();
Family qwen3_moe_family();
Family qwen3_vl_family();
Family qwen3_vl_moe_family();
Family qwen35_family();
Family qwen35_moe_family();
Family gemma3_family();
Family gemma4_family();
Family gemma4_assistant_family();
Family gpt_oss_family();
Family nemotron_h_family();
Family nemotron_h_moe_family();
Family mistral3_family();
Family smollm3_family();
Family phi3_family();
Family minicpm3_family();
Family gpt2_family();
Family bert_family();

}  // namespace samovar
