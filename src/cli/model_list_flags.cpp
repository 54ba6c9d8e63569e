#include "cli/model_list_flags.h"

#include <algorithm>

#include "base/log.h"
#include "base/private_files.h"
#include "base/strings.h"
#include "cli/storage_flags.h"

namespace samovar::cli {
namespace {

using Offers = std::vector<server::OfferedModel>;

// Neither a later shard nor a projector for images.
bool begins_gguf_model(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  return name.ends_with(".gguf") && !name.starts_with("mmproj") && gguf_shard_names(name).front() == name;
}

std::vector<std::filesystem::path> visible_paths_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths = paths_in(folder);
  std::erase_if(paths, [](const auto& path) { return path.filename().string().starts_with('.'); });
  std::ranges::sort(paths);
  return paths;
}

// A folder within it that holds one GGUF model lends that its name.
Offers candidates_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!is_directory(folder, ignored)) fail("--models-dir is {}, which is no folder.", folder.string());
  Offers offers;
  for (const std::filesystem::path& path : visible_paths_in(folder)) {
    if (!is_directory(path, ignored)) {
      if (begins_gguf_model(path)) offers.push_back({path.filename(), path});
      continue;
    }
    std::vector<std::filesystem::path> files = visible_paths_in(path);
    std::erase_if(files, std::not_fn(begins_gguf_model));
    if (files.empty() && exists(path / "config.json", ignored)) offers.push_back({path.filename(), path});
    for (const std::filesystem::path& file : files)
      offers.push_back({files.size() == 1 ? path.filename() : path.filename() / file.filename(), file});
  }
  return offers;
}

std::filesystem::path locate_one_of_several(const ModelSource& source, const ModelOptions& options) {
  try {
    std::filesystem::path path = source.locate(runnable_with(options));
    require_runnable(Checkpoint::open(path), options);
    return path;
  } catch (const Error& error) {
    fail("{} cannot be served. {}", source.name(), error.what());
  }
}

void add_offer(Offers& offers, server::OfferedModel offer) {
  for (const server::OfferedModel& other : offers) {
    if (!is_name_of_model(other.name, offer.name)) continue;
    if (std::error_code ignored; equivalent(other.path, offer.path, ignored)) return;
    fail("Both {} and {} would be served as {}. Rename one.", other.path.string(), offer.path.string(), offer.name);
  }
  offers.push_back(std::move(offer));
}

void put_first(Offers& offers, const std::string& name) {
  std::string choices;
  for (auto offer = offers.begin(); offer != offers.end(); ++offer) {
    if (is_name_of_model(name, offer->name)) return static_cast<void>(std::rotate(offers.begin(), offer, offer + 1));
    append_apart(choices, ", ", offer->name);
  }
  fail("--default-model is {}, but the models are: {}.", name, choices);
}

}  // namespace

void ModelListFlags::declare(Command& command) {
  command.section("Models");
  command.option("-m,--model", "PATH", "A GGUF file or a Hugging Face folder; repeat it for several",
                 [this](const std::string& value) { into_path(sources_.emplace_back().path)(value); });
  command.option("-hf,--hf-repo", "OWNER/REPO[:QUANT]", "A model on Hugging Face, downloaded once; likewise",
                 [this](const std::string& value) { sources_.push_back({.hub_name = value}); });
  command.option("--models-dir", "DIR", "Serve every model in this folder", into_path(folder_));
  command.option("--default-model", "NAME", "Of several, the one for requests that name none of them",
                 into_text(default_name_));
  command.option("--models-max", "N",
                 fmt::format("The most that are loaded at once ({}; 0: as many as fit)", most_loaded_),
                 into_integer(most_loaded_, 0));
  command.option("-a,--alias", "NAME", "The name of a single model, in replies and in /v1/models", into_text(alias_));
}

server::PoolOptions ModelListFlags::resolve(ModelOptions options) const {
  if (sources_.empty() && !folder_)
    fail("Name a model with -m PATH or -hf OWNER/REPO, or a folder of them with --models-dir.");
  const bool is_single =
      !folder_ && std::ranges::all_of(sources_, [&](const ModelSource& source) { return source == sources_.front(); });
  if (!is_single && (alias_ || options.draft_model))
    fail("--alias and -md are for a single model. Leave them out, or name one model.");
  if (!is_single && options.ranks.link) fail("Several ranks serve one model. Name one, or leave out mpirun.");

  options.memory.caps_context = !is_single;

  Offers offers;
  for (const ModelSource& source : sources_) {
    const std::filesystem::path path =
        is_single ? source.locate(runnable_with(options)) : locate_one_of_several(source, options);
    add_offer(offers, {alias_.value_or("").empty() ? source.name() : *alias_, path});
  }
  for (server::OfferedModel& offer : folder_ ? candidates_in(*folder_) : Offers()) {
    try {
      require_runnable(Checkpoint::open(offer.path), options);
      add_offer(offers, offer);
    } catch (const Error& error) {
      log_warning("{} is not served. {}", offer.name, error.what());
    }
  }
  if (offers.empty()) fail("{} holds no model that can be served.", folder_.value().string());
  if (default_name_) put_first(offers, *default_name_);
  return {.models = std::move(offers),
          .first_is_default = is_single || default_name_,
          .most_loaded = most_loaded_ == 0 ? SIZE_MAX : most_loaded_,
          .model = options};
}

}  // namespace samovar::cli
