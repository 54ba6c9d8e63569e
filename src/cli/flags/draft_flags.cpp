#include "cli/flags/draft_flags.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "cli/flags/device_flags.h"
#include "cli/flags/model_flags.h"
#include "models/families.h"

namespace samovar::cli {
namespace {

// Draft heads read the target model's hidden states, so they cannot run as draft models of their own.
constexpr std::string_view kUnsupportedHeads[] = {"eagle3", "dflash", "dspark"};

std::filesystem::path download_draft(const std::string& name, const ModelOptions& options) {
  if (options.prediction == Prediction::required) {
    if (const auto block = find_or_download_prediction_file(name)) return *block;
  }
  const ModelCheck runs_alone = runnable_with({.ignores_unknown = options.ignores_unknown, .is_draft = true});
  return find_or_download_model(name, [&](Checkpoint headers) {
    if (!is_prediction_file(headers)) runs_alone(std::move(headers));
  });
}

struct DraftFlags {
  std::string hub_name;
  std::set<std::string> types;   // the values of --spec-type
  std::optional<bool> predicts;  // --mtp or --no-mtp

  void settle_prediction(ModelOptions& options) const {
    if (predicts.value_or(types.contains("draft-mtp"))) {
      options.prediction = Prediction::required;
    } else if (predicts.has_value() || types == std::set<std::string>{"none"}) {
      options.prediction = Prediction::off;
    } else if (options.draft_model || !hub_name.empty()) {
      options.prediction = Prediction::automatic;  // also in bench, since the draft model may be a prediction block
    }
  }

  void settle(ModelOptions& options, const std::string& model_name) const {
    if (options.draft_model && !hub_name.empty()) fail("Both -md and -hfd name a draft model. Name one.");
    const std::string file = options.draft_model.value_or("").filename().string();
    const auto is_wanted = [&](std::string_view head) {
      return types.contains(fmt::format("draft-{}", head)) || file.starts_with(fmt::format("{}-", head));
    };
    if (types == std::set<std::string>{"none"}) options.speculation.prompt_lookup = false;
    settle_prediction(options);
    if (const auto* head = std::ranges::find_if(kUnsupportedHeads, is_wanted); head != std::end(kUnsupportedHeads)) {
      log_warning("samovar cannot draft with a head of the kind {}, so it is left out. The output is the same.", *head);
      options.draft_model.reset();
    } else if (!hub_name.empty()) {
      options.draft_model = download_draft(hub_name, options);
    } else if (options.prediction == Prediction::required && !options.draft_model && !model_name.empty()) {
      options.draft_model = find_or_download_prediction_file(model_name);
    }
  }
};

}  // namespace

void declare_drafts(Command& command, ModelOptions& options, std::function<std::string()> hub_name) {
  const auto choice = std::make_shared<DraftFlags>();
  options.prediction = Prediction::automatic;
  command.section("Speculation (it never changes the output)");
  command.flag("--lookup", "Draft tokens by prompt look-up (default, except in bench)",
               options.speculation.prompt_lookup);
  command.flag("--no-lookup", "Turn prompt look-up off", options.speculation.prompt_lookup, false);
  command.flag("--mtp", "Draft by multi-token prediction (default if the model has a block, except in bench)",
               [choice] { choice->predicts = true; });
  command.flag("--no-mtp", "Turn multi-token prediction off", [choice] { choice->predicts = false; });
  command.option("-md,--model-draft,--spec-draft-model", "PATH",
                 "A small model of the same family, or a prediction block, to draft tokens with",
                 into_text(options.draft_model));
  command.option("-hfd,-hfrd,--hf-repo-draft,--spec-draft-hf", "OWNER/REPO[:QUANT]", "A draft model on Hugging Face",
                 [choice](const std::string& value) { choice->hub_name = plain_model_name(value); });
  command.alternatives("--model-draft,--hf-repo-draft");
  command.option("-ngld,--gpu-layers-draft,--spec-draft-ngl,--n-gpu-layers-draft", "N",
                 "The draft model's layers on a GPU (default: auto, all if that costs the model no layer)",
                 [&options](const std::string& value) { options.device.draft_layers = read_gpu_layers(value); });
  command.option("-devd,--device-draft,--spec-draft-device", "NAME,...",
                 "The draft model's GPUs, or none (default: one that has room)", into_text(options.device.draft_names));
  command.option("--draft-max,--draft,--draft-n,--spec-draft-n-max", "N", "The most draft tokens in a step (16)",
                 [&options](const std::string& value) {
                   options.speculation.max_draft_tokens = std::min<size_t>(read_integer(value, 0), kPageTokens - 1);
                 });
  command.option("--draft-p-min,--spec-draft-p-min", "P", "End a draft where the drafter is less sure than this (0)",
                 [&options](const std::string& value) {
                   const float probability = read_real(value);
                   if (probability < 0 || probability > 1) throw Expected("a probability from 0 to 1");
                   options.speculation.min_probability = probability;
                 });
  command.option("--spec-type", "TYPE,...",
                 "llama.cpp's kinds: draft-mtp is --mtp, ngram-* is --lookup, and none turns both off",
                 [choice, &options](const std::string& value) {
                   for (const std::string& type : split_list(value)) {
                     const bool prompt_lookup = type.starts_with("ngram");
                     if (!prompt_lookup && type != "none" && !type.starts_with("draft") && type != "mtp")
                       throw Expected("none, draft-KIND or ngram-KIND");
                     options.speculation.prompt_lookup = options.speculation.prompt_lookup || prompt_lookup;
                     choice->types.insert(type == "mtp" ? "draft-mtp" : type);
                   }
                 });
  command.after_parse([choice, &options, hub_name = std::move(hub_name)] { choice->settle(options, hub_name()); });
}

}  // namespace samovar::cli
