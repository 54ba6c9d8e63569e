// A model family: the function that describes it, and how Hugging Face checkpoints differ from GGUF files.
// Families speak GGUF's names. To add one, write its file and add it to the table in families.cpp.
#pragma once

#include <string_view>
#include <vector>

namespace samovar {

class ModelBuilder;

// '#' stands for a layer's number, and '@' for an expert's. Where a GGUF name has several aliases, the first that the
// checkpoint has counts.
struct Alias {
  std::string_view gguf;
  std::string_view hugging_face;
};

struct Family {
  std::string_view architecture;              // GGUF's general.architecture
  std::vector<std::string_view> model_types;  // config.json's model_type
  void (*describe)(ModelBuilder& model);

  std::vector<Alias> settings;  // GGUF's keys without the architecture in front
  std::vector<Alias> tensors;   // without .weight or .bias
  std::string_view body;        // in front of most Hugging Face tensor names, unless the bare model was saved
  bool has_experts = false;
  bool gguf_interleaves_rotary_rows = false;
  bool hugging_face_transposes_layers = false;
};

Family llama_family();
Family qwen2_family();
Family qwen3_family();
Family qwen3_moe_family();
Family gpt2_family();

}  // namespace samovar
