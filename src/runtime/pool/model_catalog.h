// The models that a server offers, whether or not they are loaded, and the choice of one for a request.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/pool/loaded_model.h"
#include "runtime/request_error.h"

namespace samovar {

enum class Capability { any, generation, embedding, reranking };

Capability capability_of(std::optional<Pooling> pooling);

// What is known about a model from its headers and options, without loading it.
struct ModelFacts {
  static ModelFacts of(const Model& model);

  Capability capability = Capability::generation;
  size_t context = 0;
  size_t trained_context = 0;
  size_t vocabulary_size = 0;
  size_t width = 0;  // the hidden size (n_embd)
  uint64_t weight_bytes = 0;
  std::string family;
  bool is_gguf = false;
  bool takes_pictures = false;
};

// One model of the catalog: its names, its files and how to run it.
struct CatalogEntry {
  // Whether `given` is the model's name or one of its aliases.
  bool answers_to(std::string_view given) const;

  // Stamps of the files that are at the model's path and its draft model's path right now. The result changes when any
  // of them is modified, replaced or removed.
  std::vector<FileStamp> file_stamps() const;

  std::string name;
  std::filesystem::path path;
  std::vector<std::string> aliases;
  std::vector<std::string> tags;  // only shown to clients
  ModelOptions options;
  std::function<std::shared_ptr<LoadedModel>(const CatalogEntry&)> open;  // reads no weights
  std::optional<std::chrono::seconds> sleep_after;                        // idle time before the model sleeps
  bool loads_at_start = false;
  std::string preset;               // the text of its preset section, to detect changes on a reload
  std::optional<ModelFacts> facts;  // if unset, the pool's constructor opens the model to get them
};

// A model that was found but cannot be served. A request that names it is told the reason.
struct LeftOutModel {
  std::string name;
  std::string reason;
};

struct Catalog {
  // The model with this name or alias, or null.
  const CatalogEntry* named(std::string_view name) const;

  // The model for a request that needs this capability. Throws a not_found RequestError that lists the choices if the
  // request must name one of them, and a plain Error if the named model, or every model, lacks the capability.
  const CatalogEntry& choose(const std::optional<std::string>& name, Capability needed) const;

  // Like choose(), but never falls back on a default. For loading and unloading, where a misspelt name must not affect
  // another model.
  const CatalogEntry& choose_exactly(const std::optional<std::string>& name) const;

  std::vector<CatalogEntry> models;
  bool first_is_default = false;  // the first model serves requests that name no model, or an unknown one
  std::vector<LeftOutModel> left_out;
};

}  // namespace samovar
