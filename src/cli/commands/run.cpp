// samovar run: continues a text.
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/flags/generation_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/rank_flags.h"
#include "cli/flags/storage_flags.h"
#include "cli/output.h"
#include "cli/reply.h"

namespace samovar::cli {
namespace {

struct RunFlags {
  PromptFlags prompt;
  GenerationFlags generation;
  ModelFlags model;
  RankFlags ranks;
  StorageFlags storage;
};

void run(const RunFlags& flags) {
  const ModelFlags model_flags = flags.ranks.join(flags.model);
  const std::string text = flags.prompt.required_text();
  Storage storage(flags.storage.options());
  const Model model = model_flags.open_for_one_text(flags.storage.options());
  Request request = flags.generation.make_request(model, model.tokenizer().encode(text), std::nullopt);
  model.check(request);
  Replier replier(model, flags.model.source.name(), storage);

  const Reply reply = replier.generate(std::move(request), {.show = print});
  if (output_is_terminal() && !reply.text.ends_with('\n')) print("\n");
  if (reply.outcome.ending == Ending::context_full) {
    log_warning("The text stops here because the context of {} tokens is full. {} --context-shift.", model.context(),
                model.context_is_at_limit() ? "Add" : "Raise -c, or add");
  }
  log_debug("{}.", describe_speed(reply.outcome));
}

}  // namespace

void add_run(Command& parent) {
  Command command = parent.subcommand("run", "Continue a text; standard output gets only what is generated");
  RunFlags& flags = command.runs(run);
  flags.prompt.declare(command, "The text to continue");
  flags.generation.declare(command);
  flags.model.declare(command);
  flags.model.declare_speculation(command);
  flags.ranks.declare(command);
  flags.storage.declare(command);
}

}  // namespace samovar::cli
