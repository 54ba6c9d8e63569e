// samovar list: the downloaded models. Each is checked from its headers, as far as that is possible without loading its
// tokenizer.
#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/sizes.h"
#include "cli/commands/commands.h"
#include "cli/output.h"
#include "hub/hub.h"
#include "runtime/model.h"

namespace samovar::cli {
namespace {

struct ListFlags {};

void list(const ListFlags& /*flags*/) {
  const ModelOptions any_purpose{.purpose = {}};
  const std::vector<CachedModel> models =
      cached_models([&](const Checkpoint& checkpoint) { plan_for(checkpoint, any_purpose); });
  size_t width = 0;
  for (const CachedModel& model : models) width = std::max(width, model.name.size());
  std::vector<std::string> refused;
  for (const CachedModel& model : models) {
    if (model.state == CachedModel::State::refused) {
      refused.push_back(model.name);
      continue;
    }
    const std::string place = model.state == CachedModel::State::ready ? model.path.string() : "(incomplete)";
    print(fmt::format("{:{}}  {:>10}  {}\n", escape_controls(model.name), width, format_bytes(model.size),
                      escape_controls(place)));
  }
  if (!refused.empty()) log_info("The cache also holds models that samovar cannot run: {}.", fmt::join(refused, ", "));
  if (models.empty()) log_info("No model is cached. Get one with 'samovar pull OWNER/REPO'.");
}

}  // namespace

void add_list(Command& parent) { parent.subcommand("list", "List the downloaded models").runs(list); }

}  // namespace samovar::cli
