// samovar run: continues a text.
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/commands/local_model.h"
#include "cli/flags/generation_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/picture_files.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/rank_flags.h"
#include "cli/flags/reply_flags.h"
#include "cli/flags/storage_flags.h"
#include "cli/output.h"
#include "service/picture_prompt.h"

namespace samovar::cli {
namespace {

struct RunFlags {
  PromptFlags prompt;
  std::vector<std::string> images;
  GenerationFlags generation;
  ModelDefaults defaults;
  ModelFlags model;
  RankFlags ranks;
  StorageFlags storage;
};

// The pictures go where the text says, and otherwise before it.
TextPrompt prompt_with_images(const std::string& text, const std::vector<std::string>& images, const Model& model) {
  PictureSet pictures;
  std::vector<std::string> marks;
  std::string markers;
  for (const std::string& file : images) {
    marks.push_back(add_picture_file(file, pictures));
    markers += kMediaMarker;
  }
  std::optional<MarkedText> prompt = with_marks(text, marks, model);
  if (!prompt) prompt = with_marks(markers + text, marks, model);
  if (!prompt) fail("The text must have one {} for each --image, or none.", kMediaMarker);
  return encode_prompt(*prompt, pictures, model);
}

void run(const RunFlags& flags) {
  ModelFlags chosen = flags.model;
  chosen.options.vision.is_on = !flags.images.empty();
  if (chosen.options.vision.projector && flags.images.empty()) log_info("Without --image, --mmproj has no effect.");
  const ModelFlags model_flags = flags.ranks.join(chosen);
  const std::string text = flags.prompt.required_text();
  LocalModel local(
      model_flags, flags.storage.options(),
      {.template_of = [](const Model& /*model*/) { return ChatTemplate::plain_transcript(); },
       .defaults_of = [&](const Model& model) { return flags.generation.applied_to(flags.defaults, model); }});
  const Model& model = local.model();
  GenerationRequest request = local.served().new_request();
  TextPrompt prompt =
      flags.images.empty() ? TextPrompt{model.tokenizer().encode(text)} : prompt_with_images(text, flags.images, model);
  if (std::optional<size_t>& keep = request.params.shift_keep_tokens)
    keep = flags.generation.tokens_to_keep(model, prompt.tokens, false);
  request.input = std::vector{std::move(prompt)};
  local.check(request);
  local.start();

  const auto show = [](const ReplyPiece& piece) { print(std::get<TextPiece>(piece).text); };
  const Reply reply = local.generate(request, show);
  const Choice& choice = reply.choices.front();
  if (output_is_terminal() && !choice.message.content.text().ends_with('\n')) print("\n");
  if (choice.finish.value().outcome.ending == Ending::context_full) {
    log_warning("The text stops here because the context of {} tokens is full. {} --context-shift.", model.context(),
                model.context_is_at_limit() ? "Add" : "Raise -c, or add");
  }
  log_debug("{}.", describe_speed(reply.usage()));
}

}  // namespace

void add_run(Command& parent) {
  Command command = parent.subcommand("run", "Continue a text; standard output gets only what is generated");
  RunFlags& flags = command.runs(run);
  flags.prompt.declare(command, "The text to continue");
  declare_output_format(command, flags.defaults);
  flags.generation.declare(command);
  flags.model.declare(command);
  flags.model.declare_speculation(command);
  declare_images(command, flags.images, flags.model.options.vision);
  flags.ranks.declare(command);
  flags.storage.declare(command);
}

}  // namespace samovar::cli
