// samovar pull: downloads a model, or brings it up to date.
#include "cli/commands/commands.h"
#include "cli/flags/model_flags.h"
#include "cli/output.h"
#include "hub/vision_files.h"

namespace samovar::cli {
namespace {

struct PullFlags {
  std::string name;
  ModelOptions options{.purpose = {}};
  bool wants_projector = true;
};

void pull(const PullFlags& flags) {
  const std::filesystem::path path = pull_model(flags.name, runnable_with(flags.options));
  if (flags.wants_projector) pull_projector(flags.name, path);
  print(path.string() + "\n");
}

}  // namespace

void add_pull(Command& parent) {
  Command command = parent.subcommand("pull", "Download a model from Hugging Face, or verify and update it");
  PullFlags& flags = command.runs(pull);
  command.argument("name", "OWNER/REPO[:QUANT]", flags.name);
  command.option("--memory", "SIZE", "The memory that the model must fit in (default: what is free)",
                 [&flags](const std::string& value) { flags.options.memory.budget = read_mebibytes(value); });
  command.flag("-nr,--no-repack", "Allow weights that are larger than that",
               [&flags] { flags.options.repacks = false; });
  command.flag("--no-mmproj", "Leave out the projector, without which a GGUF model sees no pictures",
               flags.wants_projector, false);
  declare_ignore_unknown(command, flags.options.ignores_unknown);
}

}  // namespace samovar::cli
