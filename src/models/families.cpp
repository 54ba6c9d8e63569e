#include "models/families.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/remedy.h"
#include "base/strings.h"
#include "models/checkpoint/ollama_form.h"
#include "models/model_builder.h"

namespace samovar {
namespace {

const std::vector<Family>& all_families() {
  static const std::vector<Family> kFamilies{
      llama_family(),          qwen2_family(),        qwen3_family(),   qwen3_moe_family(),
      qwen3_vl_family(),       qwen3_vl_moe_family(), qwen35_family(),  qwen35_moe_family(),
      gemma3_family(),         gemma4_family(),       gpt_oss_family(), nemotron_h_family(),
      nemotron_h_moe_family(), mistral3_family(),     smollm3_family(), phi3_family(),
      minicpm3_family(),       gpt2_family(),         bert_family(),    gemma4_assistant_family()};
  return kFamilies;
}

bool has_tensor(const Checkpoint& checkpoint, std::string_view name_part) {
  return std::ranges::any_of(checkpoint.tensors(), [&](const auto& entry) { return contains(entry.first, name_part); });
}

// An assistant's config.json wraps that of a text model, so only its outer model_type tells it from one.
const Family* assistant_family_of(const Checkpoint& checkpoint) {
  const bool gguf = checkpoint.format() == CheckpointFormat::gguf;
  const std::string name = checkpoint.settings().text(gguf ? "general.architecture" : "model_type").value_or("");
  const auto found = std::ranges::find_if(all_families(), [&](const Family& family) {
    return !family.assists.empty() &&
           (gguf ? family.architecture == name : std::ranges::count(family.model_types, name) > 0);
  });
  return found == all_families().end() ? nullptr : &*found;
}

// MLX's config.json has no quant_method, so it is recognized by its bit count.
std::optional<std::string> quantization_method(const Settings& config) {
  return config.has("quantization.bits") ? "mlx" : config.text("quantization_config.quant_method");
}

Plan describe(const Checkpoint& checkpoint, ModelBuilder& model, bool with_prediction) {
  try {
    model.family().describe(model);
    if (with_prediction && !model.pooling() && model.family().describe_prediction != nullptr)
      model.family().describe_prediction(model);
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

const Family& family_of(const Checkpoint& checkpoint) {
  if (const Family* assistant = assistant_family_of(checkpoint)) return *assistant;
  const Settings& settings = checkpoint.settings();
  const bool gguf = checkpoint.format() == CheckpointFormat::gguf;
  const std::string key = gguf ? "general.architecture" : fmt::format("{}model_type", text_model_prefix(settings));
  const auto name = settings.text(key);
  if (!name) settings.fail_missing(key);
  if (gguf) refuse_ollama_form(checkpoint);
  const Family* found = nullptr;
  std::vector<std::string_view> known;
  for (const Family& family : all_families()) {
    if (!family.assists.empty()) continue;
    known.push_back(family.architecture);
    if (gguf ? family.architecture != name : std::ranges::count(family.model_types, *name) == 0) continue;
    // A dense family and its MoE variant may share a model_type. The checkpoint's tensors then decide.
    if (found == nullptr || family.has_experts == has_tensor(checkpoint, ".experts.")) found = &family;
  }
  if (found != nullptr) return *found;
  if (gguf && name == "clip") {
    fail("{} is a projector, and no model by itself. Name it with {}, beside its model.", settings.source(),
         remedy("--mmproj", "'mmproj'"));
  }
  fail("{} is a model of the family '{}', which samovar cannot run. It runs {}.", settings.source(), *name,
       fmt::join(known, ", "));
}

Plan describe_model(const Checkpoint& checkpoint, const DescribeOptions& options) {
  if (is_prediction_file(checkpoint)) {
    fail("{} is only a multi-token prediction block, and no model by itself. {}", checkpoint.settings().source(),
         remedy("Give it with -md, beside its model.", "Open its model instead."));
  }
  ModelBuilder model(checkpoint, family_of(checkpoint), options);
  return describe(checkpoint, model, options.with_prediction);
}

bool is_prediction_file(const Checkpoint& checkpoint) {
  return assistant_family_of(checkpoint) != nullptr ||
         (has_tensor(checkpoint, ".nextn.eh_proj.") && !has_tensor(checkpoint, "blk.0."));
}

void add_prediction_file(Plan& plan, const Checkpoint& model, const Checkpoint& file, const DescribeOptions& options) {
  const Family& family = family_of(file);
  const std::string_view served = family.assists.empty() ? family.architecture : family.assists;
  if (served != family_name(model)) {
    fail("{} is a prediction block for the family {}, and cannot draft for this {} model. Leave out -md.",
         file.settings().source(), served, family_name(model));
  }
  if (family.describe_prediction == nullptr) {
    plan.notes.push_back(
        fmt::format("samovar cannot run this family's prediction block, so {} is left out.", file.settings().source()));
    return;
  }
  ModelBuilder block(file, family, options, std::move(plan));
  family.describe_prediction(block);
  plan = block.finish_prediction_file();
}

std::optional<Pooling> pooling_of(const Checkpoint& checkpoint, const Purpose& purpose) {
  return choose_pooling(checkpoint, family_of(checkpoint), purpose).pooling;
}

GgufView view_as_gguf(const Checkpoint& checkpoint, bool with_prediction) {
  GgufView view;
  ModelBuilder model(checkpoint, family_of(checkpoint), {.ignores_unknown = true}, &view);
  const Plan plan = describe(checkpoint, model, with_prediction);
  if (plan.draft_pass) model.settings().count_prediction_layer();
  view.settings = model.settings().as_gguf();
  if (model.has(model.top(), "token_types"))
    view.settings.set("tokenizer.ggml.token_type_count", static_cast<int64_t>(model.rows_of("token_types")));
  model.settings().warn_of_extensions();
  return view;
}

std::string_view family_name(const Checkpoint& checkpoint) { return family_of(checkpoint).architecture; }

}  // namespace samovar
