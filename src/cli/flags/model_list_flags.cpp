#include "cli/flags/model_list_flags.h"

#include <algorithm>

#include "base/strings.h"
#include "cli/flags/storage_flags.h"

namespace samovar::cli {

std::string with_hub_file(const std::string& hub_name, const std::string& file) {
  return plain_model_name(hub_name.substr(0, hub_name.find(':')) + ":" + file);
}

Reader into_names(std::vector<std::string>& names) {
  return [&names](const std::string& value) {
    for (const std::string& item : split_list(value)) {
      const std::string_view name = trimmed(item);
      if (!name.empty() && std::ranges::count(names, name) == 0) names.emplace_back(name);
    }
  };
}

void ModelListFlags::declare(Command& command) {
  command.section("Models (without any, the downloaded ones are served)");
  command.option("-m,--model", "PATH", "A GGUF file or a Hugging Face folder; repeat it for several",
                 [this](const std::string& value) { into_path(given_sources.emplace_back().path)(value); });
  command.option("-hf,-hfr,--hf-repo", "OWNER/REPO[:QUANT]",
                 "A model on Hugging Face, downloaded once; repeat it for several",
                 [this](const std::string& value) { given_sources.push_back({.hub_name = plain_model_name(value)}); });
  command.option("-hff,--hf-file", "FILE", "The file in that repository, in place of a quant", into_path(hub_file));
  command.alternatives("--model,--hf-repo");
  command.alternatives("--model,--hf-file");
  command.option("--models-dir", "DIR", "Serve every model in this folder", into_path(folder));
  command.option("--models-preset", "FILE", "An INI file with a section of flags for each model",
                 into_path(preset_file));
  command.option("--default-model", "NAME", "The model for requests that name none of the served ones",
                 into_text(default_name));
  command.option("--models-max", "N",
                 fmt::format("The most that are loaded at once ({}; 0: as many as fit)", max_loaded),
                 into_integer(max_loaded, 0));
  command.flag("--models-autoload", "Load a model when a request needs it (default)", autoloads);
  command.flag("--no-models-autoload", "Load a model only on POST /models/load", autoloads, false);
  command.option("--sleep-idle-seconds", "SECONDS", "Free a model's memory after so long without a request (-1: never)",
                 [this](const std::string& value) {
                   const int64_t seconds = read_integer(value, -1);
                   if (seconds == 0) throw Expected("a number of seconds from 1, or -1 for never");
                   sleep_after = seconds < 0 ? std::nullopt : std::optional(std::chrono::seconds(seconds));
                 });
  command.option("-a,--alias", "NAME,...", "Names for a single model; replies and /v1/models use the first",
                 into_names(aliases));
  command.option("--tags", "TAG,...", "Words that /v1/models shows with each model", into_names(tags));
}

std::vector<ModelSource> ModelListFlags::sources() const {
  std::vector<ModelSource> all = given_sources;
  if (!hub_file) return all;
  const auto is_on_hub = [](const ModelSource& source) { return !source.hub_name.empty(); };
  if (std::ranges::count_if(all, is_on_hub) != 1)
    fail("--hf-file needs exactly one -hf. Write -hf OWNER/REPO:FILE instead.");
  std::string& name = std::ranges::find_if(all, is_on_hub)->hub_name;
  name = with_hub_file(name, *hub_file);
  return all;
}

bool ModelListFlags::names_one_model() const {
  const auto is_the_first = [this](const ModelSource& source) { return source == given_sources.front(); };
  return !given_sources.empty() && !folder && !preset_file && std::ranges::all_of(given_sources, is_the_first);
}

}  // namespace samovar::cli
