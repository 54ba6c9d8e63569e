// samovar rm: removes a model from the Hugging Face cache.
#include "base/log.h"
#include "base/sizes.h"
#include "cli/commands/commands.h"
#include "hub/hub.h"

namespace samovar::cli {
namespace {

void rm(const std::string& name) { log_info("Removed {}, which freed {}.", name, format_bytes(remove_model(name))); }

}  // namespace

void add_rm(Command& parent) {
  Command command = parent.subcommand("rm", "Remove a downloaded model");
  command.argument("name", "OWNER/REPO[:QUANT]", command.runs(rm));
}

}  // namespace samovar::cli
