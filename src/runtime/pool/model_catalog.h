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

// What a model's headers and options say of it.
struct ModelFacts {
  static ModelFacts of(const Model& model);

  Capability capability = Capability::generation;
  size_t context = 0;
  size_t trained_context = 0;
  size_t vocabulary_size = 0;
  size_t width = 0;  // of a hidden row
  uint64_t weight_bytes = 0;
  std::string family;
  bool is_gguf = false;
};

struct OfferedModel {
  bool answers_to(std::string_view given) const;

  // Of the files that are now at its path and its draft model's. They differ once any is changed, replaced or removed.
  std::vector<FileStamp> file_stamps() const;

  std::string name;
  std::filesystem::path path;
  std::vector<std::string> aliases;
  std::vector<std::string> tags;  // only for /v1/models
  ModelOptions options;
  std::function<std::shared_ptr<LoadedModel>(const OfferedModel&)> open;  // reads no weights
  std::optional<std::chrono::seconds> longest_idle;                       // after which it sleeps
  bool loads_at_start = false;
  std::string preset;               // its lines as one text, by which a change is noticed
  std::optional<ModelFacts> facts;  // without them, the pool opens the model at once
};

struct LeftOutModel {
  std::string name;
  std::string reason;
};

struct Catalog {
  // By its name or an alias. Null if there is none.
  const OfferedModel* named(std::string_view name) const;

  // The model for a request that needs this capability. Throws a 404 that lists the choices if the request must name
  // one of them, and a 400 if the named model, or every model, lacks the capability.
  const OfferedModel& choose(const std::optional<std::string>& name, Capability needed) const;

  // The same with no default, for a request that loads or unloads: a misspelt name must not hit another model.
  const OfferedModel& choose_exactly(const std::optional<std::string>& name) const;

  std::vector<OfferedModel> models;
  bool first_is_default = false;  // it serves requests that name no model of these
  std::vector<LeftOutModel> left_out;
};

}  // namespace samovar
