// Works out which models of a repository are in the cache, and how complete each is. It uses no network and reads no
// weights.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/variants.h"

namespace samovar::hub {

// What is on disk of one variant in one snapshot.
struct LocalModel {
  Variant variant;
  std::filesystem::path path;                 // what Checkpoint::open takes
  std::vector<std::string> files;             // all files of the model, whether present or not
  std::vector<std::string> absent_templates;  // missing additional chat templates; the model runs without them
  uint64_t size = 0;                          // bytes on disk, including partial downloads
  bool is_started = false;                    // some weights are present, or partly downloaded
  bool has_weights = false;                   // all weights are present
  bool lacks_processor_settings = false;      // without them it runs on text only
  bool complete = false;                      // the weights and every other required file are present
};

LocalModel local_model_of(const RepositoryCache& cache, const Snapshot& snapshot, const Variant& variant);

// Of the projectors that are complete in the snapshot, the one that best suits the model.
std::optional<std::filesystem::path> local_projector_of(const Snapshot& snapshot, const Variant& variant);

// The snapshot's variants that `quant` selects. Without the commit's stored listing, the hub may have a closer match
// that was never downloaded, so then only exact matches count.
std::vector<Variant> matches_in_snapshot(const Snapshot& snapshot, std::string_view quant);

// The newest complete copy of the model that `name` selects.
std::optional<LocalModel> find_complete(const RepositoryCache& cache, const ModelName& name);

// One entry for each model whose download has started: its newest complete copy, or else its newest copy. The tag is
// empty for a safetensors model that the repository's name alone selects. A size includes the projector's.
std::vector<LocalModel> local_models_in(const RepositoryCache& cache, const std::string& revision);

}  // namespace samovar::hub
