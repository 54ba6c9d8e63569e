// What a repository's cache holds of each model, judged without the network and without reading weights.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/variants.h"

namespace samovar::hub {

// One variant in one snapshot.
struct Holding {
  Variant variant;
  std::filesystem::path path;                 // what Checkpoint::open takes
  std::vector<std::string> files;             // all that belong to it, there or not
  std::vector<std::string> absent_templates;  // additional ones, without which it still runs
  uint64_t size = 0;                          // on disk, with partial downloads
  bool begun = false;                         // some of the weights are there, or on their way
  bool has_weights = false;                   // all of them are there
  bool complete = false;                      // and so is the rest that it needs
};

Holding holding_of(const RepositoryCache& cache, const Snapshot& snapshot, const Variant& variant);

// Those that `quant` stands for. Without the commit's listing a closer match may exist that was never downloaded, so
// then only an outright one counts.
std::vector<Variant> variants_for(const Snapshot& snapshot, std::string_view quant);

// The newest complete copy of what the name means.
std::optional<Holding> find_complete(const RepositoryCache& cache, const ModelName& name);

// Each model that has been begun, once: its newest complete copy, or else its newest. The tag is empty where the
// repository's name alone means a safetensors model.
std::vector<Holding> holdings_in(const RepositoryCache& cache, const std::string& revision);

}  // namespace samovar::hub
