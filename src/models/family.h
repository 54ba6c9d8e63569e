// A model family: the function that describes it, and how Hugging Face checkpoints differ from GGUF files.
// Families speak GGUF's names. To add one, write its file and add it to the table in families.cpp.
#pragma once

#include <string_view>
#include <vector>

#include "plan/weight.h"

namespace samovar {

class ModelBuilder;
class ModelSettings;

// Where a GGUF name has several aliases, the first that the checkpoint has counts.
struct SettingAlias {
  std::string_view gguf;  // without the architecture in front
  std::string_view hugging_face;
};

// How a tensor holds the one that a GGUF name stands for.
struct Storage {
  enum class Part { whole, first_half, second_half, even, odd };
  Part part = Part::whole;  // of its rows
  bool is_transposed = false;
  Change change = Change::none;
};

// Without .weight or .bias. '#' stands for a layer's number, and '@' for an expert's.
struct TensorAlias {
  std::string_view gguf;
  std::string_view hugging_face;
  Storage storage;
};

struct Family {
  std::string_view architecture;              // GGUF's general.architecture
  std::vector<std::string_view> model_types;  // config.json's model_type, or that of its text model
  void (*describe)(ModelBuilder& model);
  void (*translate)(ModelSettings& settings);  // derives the settings that config.json has in another form, if any

  std::string_view defaults = "{}";  // JSON: what transformers assumes where config.json is silent
  std::vector<SettingAlias> settings;
  std::vector<TensorAlias> tensors;
  std::string_view body;    // in front of most aliases; checkpoints may have another prefix, or none
  bool is_encoder = false;  // it gives hidden rows, and cannot generate
  bool has_experts = false;
  bool gguf_interleaves_rotary_rows = false;
  bool may_turn_part_of_heads = false;
  bool yarn_keeps_fractions = false;  // of the pairs at which its blend begins and ends
};

Family llama_family();
Family qwen2_family();
Family qwen3_family();
Family qwen3_moe_family();
Family qwen35_family();
Family qwen35_moe_family();
Family gemma3_family();
Family gemma4_family();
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
