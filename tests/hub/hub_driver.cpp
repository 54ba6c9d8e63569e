// The hub library without the engine: hub_driver find|pull|rm|mtp NAME, or hub_driver list.
// Its check accepts the llama family alone, and logs how many tensors it saw.
#include <cstdio>
#include <string>
#include <vector>

#include "base/log.h"
#include "formats/checkpoint.h"
#include "hub/hub.h"

namespace samovar {
namespace {

void accept_llama(const Checkpoint& checkpoint) {
  const char* key = checkpoint.format() == CheckpointFormat::gguf ? "general.architecture" : "model_type";
  const std::string family = checkpoint.settings().text(key).value_or("unknown");
  if (family != "llama") fail("The {} family is not supported.", family);
  log_info("Checked {} tensors.", checkpoint.tensors().size());
}

void print_models() {
  for (const CachedModel& model : cached_models(accept_llama)) {
    const char* state = model.state == CachedModel::State::ready     ? "ready"
                        : model.state == CachedModel::State::refused ? "refused"
                                                                     : "incomplete";
    fmt::print("{}\t{}\t{}\t{}\n", model.name, state, model.size, model.path.string());
  }
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "list") return print_models();
  if (words.size() == 2 && words[0] == "rm") return fmt::print("{}\n", remove_model(words[1]));
  if (words.size() == 2 && words[0] == "mtp")
    return fmt::print("{}\n", find_or_download_prediction_file(words[1]).value_or("").string());
  if (words.size() != 2 || (words[0] != "find" && words[0] != "pull")) fail("Use find|pull|rm|mtp NAME, or list.");
  const auto path = (words[0] == "find" ? find_or_download_model : pull_model)(words[1], accept_llama);
  Checkpoint::open(path);
  fmt::print("{}\n", path.string());
}

}  // namespace
}  // namespace samovar

int main(int count, char** arguments) {
  try {
    samovar::run({arguments + 1, arguments + count});
    return 0;
  } catch (const samovar::Error& error) {
    samovar::log_line(samovar::LogLevel::error, error.what());
    return 1;
  } catch (...) {
    std::fputs("The library threw something other than an Error.\n", stderr);
    return 2;
  }
}
