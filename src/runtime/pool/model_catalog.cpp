#include "runtime/pool/model_catalog.h"

#include <algorithm>

#include "base/private_files.h"
#include "base/strings.h"
#include "models/families.h"

namespace samovar {
namespace {

using Candidates = std::vector<const CatalogEntry*>;

bool can_serve(const CatalogEntry& model, Capability needed) {
  return needed == Capability::any || model.facts.value().capability == needed;
}

Candidates candidates_for(const Catalog& catalog, Capability needed) {
  Candidates candidates;
  for (const CatalogEntry& model : catalog.models) {
    if (can_serve(model, needed)) candidates.push_back(&model);
  }
  return candidates;
}

std::string choices_sentence(const Candidates& candidates) {
  std::string names;
  for (const CatalogEntry* model : candidates) append_with_separator(names, ", ", model->name);
  return fmt::format("The choices are: {}.", names);
}

// The parts of the error message for a missing capability.
struct CapabilityWords {
  std::string_view route;
  std::string_view lack;    // follows a model's name in the message
  std::string_view remedy;  // for a server with no such model
};

CapabilityWords words_for(Capability capability) {
  if (capability == Capability::embedding) {
    return {"/v1/embeddings", "gives no embeddings",
            "Add a model that is made for them, or start a server with --embeddings."};
  }
  if (capability == Capability::reranking)
    return {"/v1/rerank", "does not rerank", "Add a cross-encoder, or start a server with one and --reranking."};
  return {"/v1/chat/completions", "generates no text", "Add a model that does."};
}

[[noreturn]] void refuse_incapable(const CatalogEntry& model, Capability needed, const Candidates& capable) {
  const CapabilityWords words = words_for(needed);
  fail("{} {}. It serves {}. {}", model.name, words.lack, words_for(model.facts.value().capability).route,
       capable.empty() ? std::string(words.remedy) : choices_sentence(capable));
}

RequestError must_choose(const std::optional<std::string>& name, const Candidates& candidates) {
  return {RequestError::Kind::not_found,
          fmt::format("{} {}", name ? "This server has no model of that name." : "The request names no model.",
                      choices_sentence(candidates))};
}

// A request that names a left-out model must get an error, and not a reply from the default model.
void refuse_if_left_out(const Catalog& catalog, const std::string& name) {
  for (const LeftOutModel& model : catalog.left_out) {
    if (is_name_of_model(name, model.name))
      throw RequestError(RequestError::Kind::not_found, fmt::format("{} is not served. {}", model.name, model.reason));
  }
}

void add_file_stamps(const std::filesystem::path& model, std::vector<FileStamp>& stamps) {
  if (std::error_code ignored; !is_directory(model, ignored)) {
    for (const std::string& name : gguf_shard_names(model.filename().string()))
      stamps.push_back(stamp_of(model.parent_path() / name));
    return;
  }
  for (const std::filesystem::path& path : paths_in(model)) {
    const std::filesystem::path ending = path.extension();
    if (ending == ".safetensors" || ending == ".json" || ending == ".jinja") stamps.push_back(stamp_of(path));
  }
}

}  // namespace

Capability capability_of(std::optional<Pooling> pooling) {
  if (!pooling) return Capability::generation;
  return pooling == Pooling::rank ? Capability::reranking : Capability::embedding;
}

ModelFacts ModelFacts::of(const Model& model) {
  return {.capability = capability_of(model.pooling()),
          .context = model.context(),
          .trained_context = model.plan().trained_context,
          .vocabulary_size = model.plan().vocabulary_size(),
          .width = model.plan().ops.front().width,
          .weight_bytes = model.memory().weights + model.memory().mapped,
          .family = std::string(family_name(model.checkpoint())),
          .is_gguf = model.checkpoint().format() == CheckpointFormat::gguf,
          .takes_pictures = model.vision() != nullptr};
}

bool CatalogEntry::answers_to(std::string_view given) const {
  return is_name_of_model(given, name) || std::ranges::count(aliases, given) > 0;
}

std::vector<FileStamp> CatalogEntry::file_stamps() const {
  std::vector<FileStamp> stamps;
  add_file_stamps(path, stamps);
  if (options.draft_model) add_file_stamps(*options.draft_model, stamps);
  return stamps;
}

const CatalogEntry* Catalog::named(std::string_view name) const {
  const auto found = std::ranges::find_if(models, [&](const CatalogEntry& model) { return model.answers_to(name); });
  return found == models.end() ? nullptr : &*found;
}

const CatalogEntry& Catalog::choose(const std::optional<std::string>& name, Capability needed) const {
  const Candidates capable = candidates_for(*this, needed);
  if (const CatalogEntry* model = name ? named(*name) : nullptr) {
    if (!can_serve(*model, needed)) refuse_incapable(*model, needed, capable);
    return *model;
  }
  if (name) refuse_if_left_out(*this, *name);
  if (capable.empty() && models.size() == 1) refuse_incapable(models.front(), needed, capable);
  if (capable.empty()) fail("Each of this server's models {}. {}", words_for(needed).lack, words_for(needed).remedy);
  if (first_is_default && can_serve(models.front(), needed)) return models.front();

  // An unknown name is accepted only if there is a default model. Otherwise it is more likely a mistake.
  if (name && !first_is_default) throw must_choose(name, capable);
  if (capable.size() == 1) return *capable.front();

  // A request that any model could serve, such as tokenizing, goes to the only model that generates text.
  if (needed == Capability::any) {
    if (const Candidates chatting = candidates_for(*this, Capability::generation); chatting.size() == 1)
      return *chatting.front();
  }
  throw must_choose(name, capable);
}

const CatalogEntry& Catalog::choose_exactly(const std::optional<std::string>& name) const {
  if (!name && models.size() == 1) return models.front();
  if (const CatalogEntry* model = name ? named(*name) : nullptr) return *model;
  if (name) refuse_if_left_out(*this, *name);
  throw must_choose(name, candidates_for(*this, Capability::any));
}

}  // namespace samovar
