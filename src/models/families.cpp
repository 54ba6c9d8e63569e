#include "models/families.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"
#include "models/checkpoint/ollama_form.h"
#include "models/model_builder.h"

namespace samovar {
namespace {

const std::vector<Family>& all_families() {
  static const std::vector<Family> kFamilies{
      llama_family(),          qwen2_family(),    qwen3_family(),   qwen3_moe_family(), qwen35_family(),
      qwen35_moe_family(),     gemma3_family(),   gemma4_family(),  gpt_oss_family(),   nemotron_h_family(),
      nemotron_h_moe_family(), mistral3_family(), smollm3_family(), phi3_family(),      minicpm3_family(),
      gpt2_family(),           bert_family()};
  return kFamilies;
}

bool has_tensor(const Checkpoint& checkpoint, std::string_view name_part) {
  return std::ranges::any_of(checkpoint.tensors(), [&](const auto& entry) { return contains(entry.first, name_part); });
}

const Family& family_of(const Checkpoint& checkpoint) {
  const Settings& settings = checkpoint.settings();
  const bool gguf = checkpoint.format() == CheckpointFormat::gguf;
  const std::string key = gguf ? "general.architecture" : fmt::format("{}model_type", text_model_prefix(settings));
  const auto name = settings.text(key);
  if (!name) settings.fail_missing(key);
  if (gguf) refuse_ollama_form(checkpoint);
  const Family* found = nullptr;
  std::vector<std::string_view> known;
  for (const Family& family : all_families()) {
    known.push_back(family.architecture);
    if (gguf ? family.architecture != name : std::ranges::count(family.model_types, *name) == 0) continue;
    // A dense family and its MoE variant may share a model_type. The checkpoint's tensors then decide.
    if (found == nullptr || family.has_experts == has_tensor(checkpoint, ".experts.")) found = &family;
  }
  if (found != nullptr) return *found;
  fail("{} is a model of the family '{}', which samovar cannot run. It runs {}.", settings.source(), *name,
       fmt::join(known, ", "));
}

// MLX's config.json has no quant_method, so it is recognized by its bit count.
std::optional<std::string> quantization_method(const Settings& config) {
  return config.has("quantization.bits") ? "mlx" : config.text("quantization_config.quant_method");
}

Plan describe(const Checkpoint& checkpoint, ModelBuilder& model) {
  try {
    model.family().describe(model);
  } catch (const Error&) {
    // A model that is quantized to FP8 or MXFP4 is supported, so its error stands. With any other method, the missing
    // or misshapen tensor is only a symptom, and the method is what the user needs to hear about.
    const auto method = quantization_method(checkpoint.settings());
    const auto is_fp8 = [](const auto& entry) { return entry.second.type == BlockType::f8_e4m3; };
    const bool has_fp8 = std::ranges::any_of(checkpoint.tensors(), is_fp8) && !has_tensor(checkpoint, "_packed");
    if (!method || has_fp8 || has_tensor(checkpoint, "_blocks")) throw;
    fail("{} describes a model quantized with '{}', which samovar cannot run. Use its plain or its GGUF version.",
         checkpoint.settings().source(), *method);
  }
  return model.finish();
}

}  // namespace

Plan describe_model(const Checkpoint& checkpoint, const DescribeOptions& options) {
  ModelBuilder model(checkpoint, family_of(checkpoint), options);
  return describe(checkpoint, model);
}

std::optional<Pooling> pooling_of(const Checkpoint& checkpoint, const Purpose& purpose) {
  return choose_pooling(checkpoint, family_of(checkpoint), purpose).pooling;
}

GgufView view_as_gguf(const Checkpoint& checkpoint) {
  GgufView view;
  ModelBuilder model(checkpoint, family_of(checkpoint), {.ignores_unknown = true}, &view);
  describe(checkpoint, model);
  view.settings = model.settings().as_gguf();
  if (model.has(model.top(), "token_types"))
    view.settings.set("tokenizer.ggml.token_type_count", static_cast<int64_t>(model.rows_of("token_types")));
  if (const std::vector<std::string> keys = model.settings().non_default_extensions(); !keys.empty()) {
    log_warning("Only samovar reads the model's {} from a GGUF file. Other engines may give other results with it.",
                fmt::join(keys, " and "));
  }
  return view;
}

std::string_view family_name(const Checkpoint& checkpoint) { return family_of(checkpoint).architecture; }

}  // namespace samovar
