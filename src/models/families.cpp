#include "models/families.h"

#include <fmt/format.h>

#include <algorithm>

#include "models/model_builder.h"

namespace samovar {
namespace {

const Family& family_of(const Checkpoint& checkpoint) {
  static const std::vector<Family> kFamilies{llama_family(), qwen2_family(), qwen3_family(), qwen3_moe_family(),
                                             gpt2_family()};

  const bool gguf = checkpoint.format() == CheckpointFormat::gguf;
  const std::string_view key = gguf ? "general.architecture" : "model_type";
  const auto name = checkpoint.settings().text(key);
  if (!name) checkpoint.settings().fail_missing(key);
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (gguf ? family.architecture == name : std::ranges::count(family.model_types, *name) > 0) return family;
    known.push_back(family.architecture);
  }
  fail("{} is a model of the family '{}', which samovar cannot run. It runs {}.", checkpoint.settings().source(), *name,
       fmt::join(known, ", "));
}

}  // namespace

Plan describe_model(const Checkpoint& checkpoint, std::optional<BlockType> quantize) {
  const Family& family = family_of(checkpoint);
  try {
    ModelBuilder model(checkpoint, family, quantize);
    family.describe(model);
    return model.finish();
  } catch (const Error&) {
    // Such a model runs if all that it adds is FP8 and scales. Otherwise its odd tensors are only a symptom.
    const auto method = checkpoint.settings().text("quantization_config.quant_method");
    const auto is_fp8 = [](const auto& entry) { return entry.second.type == BlockType::f8_e4m3; };
    const auto is_packed = [](const auto& entry) { return entry.first.ends_with("_packed"); };
    const auto& tensors = checkpoint.tensors();
    if (!method || (std::ranges::any_of(tensors, is_fp8) && std::ranges::none_of(tensors, is_packed))) throw;
    fail("{} describes a model quantized with '{}', which samovar cannot run. Use its plain or its GGUF version.",
         checkpoint.settings().source(), *method);
  }
}

std::string_view family_name(const Checkpoint& checkpoint) { return family_of(checkpoint).architecture; }

}  // namespace samovar
