#include "cli/flags/draft_flags.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "cli/flags/device_flags.h"
#include "cli/flags/model_flags.h"

namespace samovar::cli {
namespace {

// Draft heads read the target model's hidden states, so they cannot run as draft models of their own.
constexpr std::string_view kDraftHeads[] = {"mtp", "eagle3", "dflash", "dspark"};

struct DraftFlags {
  std::string hub_name;
  std::set<std::string> types;  // the values of --spec-type

  void settle(ModelOptions& options) const {
    if (options.draft_model && !hub_name.empty()) fail("Both -md and -hfd name a draft model. Name one.");
    const std::string file = options.draft_model.value_or("").filename().string();
    const auto is_wanted = [&](std::string_view head) {
      return types.contains(fmt::format("draft-{}", head)) || file.starts_with(fmt::format("{}-", head));
    };
    if (types == std::set<std::string>{"none"}) options.speculation.prompt_lookup = false;
    if (const auto* head = std::ranges::find_if(kDraftHeads, is_wanted); head != std::end(kDraftHeads)) {
      log_warning("samovar cannot draft with a head of the kind {}, so it is left out. The output is the same.", *head);
      options.draft_model.reset();
    } else if (!hub_name.empty()) {
      options.draft_model = find_or_download_model(
          hub_name, runnable_with({.ignores_unknown = options.ignores_unknown, .is_draft = true}));
    }
  }
};

}  // namespace

void declare_drafts(Command& command, ModelOptions& options) {
  const auto choice = std::make_shared<DraftFlags>();
  command.section("Speculation (it never changes the output)");
  command.flag("--lookup", "Draft tokens by prompt look-up (default, except in bench)",
               options.speculation.prompt_lookup);
  command.flag("--no-lookup", "Turn prompt look-up off", options.speculation.prompt_lookup, false);
  command.option("-md,--model-draft,--spec-draft-model", "PATH",
                 "A small model of the same family, to draft tokens with", into_text(options.draft_model));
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
  command.option("--spec-type", "TYPE,...", "llama.cpp's kinds: none is --no-lookup, and any ngram-* is --lookup",
                 [choice, &options](const std::string& value) {
                   for (const std::string& type : split_list(value)) {
                     const bool prompt_lookup = type.starts_with("ngram");
                     if (!prompt_lookup && type != "none" && !type.starts_with("draft") && type != "mtp")
                       throw Expected("none, draft-KIND or ngram-KIND");
                     options.speculation.prompt_lookup = options.speculation.prompt_lookup || prompt_lookup;
                     choice->types.insert(type == "mtp" ? "draft-mtp" : type);
                   }
                 });
  command.after_parse([choice, &options] { choice->settle(options); });
}

}  // namespace samovar::cli
