// The hub library without the engine: hub_driver find|pull|rm|mtp|see|pull-all NAME, hub_driver projector|beside
// PATH, or hub_driver list. "see" and "pull-all" are "find" and "pull" with the vision files, and print the projector.
// Its check accepts the llama family alone, and logs how many tensors it saw.
#include <cstdio>
#include <string>
#include <vector>

#include "base/log.h"
#include "formats/checkpoint.h"
#include "hub/hub.h"
#include "hub/vision_files.h"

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

std::optional<std::filesystem::path> path_from(const std::string& command, const std::string& name) {
  if (command == "mtp") return find_or_download_prediction_file(name);
  if (command == "projector") return find_projector_of(name);
  if (command == "beside") return find_projector_beside(name);
  const auto path = (command.starts_with("pull") ? pull_model : find_or_download_model)(name, accept_llama);
  Checkpoint::open(path);
  if (command == "find" || command == "pull") return path;
  if (command == "see") {
    download_missing_vision_files(path);
  } else {
    pull_projector(name, path);
  }
  return find_projector_of(path);
}

void run(const std::vector<std::string>& words) {
  if (words.at(0) == "list") return print_models();
  if (words.at(0) == "rm") return fmt::print("{}\n", remove_model(words.at(1)));
  fmt::print("{}\n", path_from(words.at(0), words.at(1)).value_or("").string());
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
