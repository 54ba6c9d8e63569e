#include "cli/model_list_flags.h"

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"
#include "cli/models_folder.h"
#include "cli/storage_flags.h"

namespace samovar::cli {
namespace {

using Offers = std::vector<server::OfferedModel>;

std::filesystem::path locate_one_of_several(const ModelSource& source, const ModelOptions& options,
                                            const ModelCheck& check) {
  try {
    std::filesystem::path path = source.locate(runnable_with(options));
    check(Checkpoint::open(path));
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
                 [this](const std::string& value) { sources_.push_back({.hub_name = plain_model_name(value)}); });
  command.option("--models-dir", "DIR", "Serve every model in this folder", into_path(folder_));
  command.option("--default-model", "NAME", "Of several, the one for requests that name none of them",
                 into_text(default_name_));
  command.option("--models-max", "N",
                 fmt::format("The most that are loaded at once ({}; 0: as many as fit)", most_loaded_),
                 into_integer(most_loaded_, 0));
  command.option("-a,--alias", "NAME", "The name of a single model, in replies and in /v1/models", into_text(alias_));
}

server::PoolOptions ModelListFlags::resolve(ModelOptions options, const ModelCheck& check_template) const {
  if (sources_.empty() && !folder_)
    fail("Name a model with -m PATH or -hf OWNER/REPO, or a folder of them with --models-dir.");
  const bool is_single =
      !folder_ && std::ranges::all_of(sources_, [&](const ModelSource& source) { return source == sources_.front(); });
  if (!is_single && (alias_ || options.draft_model))
    fail("--alias and -md are for a single model. Leave them out, or name one model.");
  if (!is_single && options.ranks.link) fail("Several ranks serve one model. Name one, or leave out mpirun.");

  options.memory.caps_context = !is_single;

  // Of several, most are loaded only when a request names them. What would fail then should fail now.
  const ModelCheck require_servable = [&](const Checkpoint& checkpoint) {
    require_runnable(checkpoint, options);
    check_template(checkpoint);
  };

  Offers offers;
  for (const ModelSource& source : sources_) {
    const std::filesystem::path path =
        is_single ? source.locate(runnable_with(options)) : locate_one_of_several(source, options, require_servable);
    add_offer(offers, {alias_.value_or("").empty() ? source.name() : *alias_, path});
  }
  for (server::OfferedModel& offer : folder_ ? models_in(*folder_) : Offers()) {
    try {
      require_servable(Checkpoint::open(offer.path));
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
