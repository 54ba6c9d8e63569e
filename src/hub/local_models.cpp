#include "hub/local_models.h"

#include <algorithm>

#include "base/log.h"
#include "base/text_file.h"
#include "formats/checkpoint.h"

namespace samovar::hub {
namespace {

// The variant's weight files. Empty if the safetensors index that lists them is missing or damaged.
std::vector<std::string> weight_files(const Snapshot& snapshot, const Variant& variant) {
  if (variant.entry != kSafetensorsIndex) return gguf_shard_names(variant.entry);
  const std::filesystem::path index = snapshot.folder / variant.entry;
  try {
    return safetensors_shard_names(Settings::from_json(index.string(), read_text_file(index)));
  } catch (const Error& error) {
    log_debug("{}", error.what());
    return {};
  }
}

struct FileState {
  std::optional<uint64_t> size;  // of the file, or of its partial download
  bool is_complete = false;
};

FileState file_state(const RepositoryCache& cache, const Snapshot& snapshot, const std::string& path) {
  const auto listed = snapshot.listing.find(path);
  if (listed == snapshot.listing.end()) return {};
  if (const auto size = size_on_disk(snapshot.folder / path)) return {size, *size == listed->second.size};
  return {size_on_disk(cache.partial_blob(listed->second))};
}

}  // namespace

LocalModel local_model_of(const RepositoryCache& cache, const Snapshot& snapshot, const Variant& variant) {
  LocalModel local{.variant = variant,
                   .path = variant.is_gguf() ? snapshot.folder / variant.entry : snapshot.folder,
                   .files = weight_files(snapshot, variant)};
  local.has_weights = !local.files.empty();
  for (const std::string& path : local.files) {
    const FileState state = file_state(cache, snapshot, path);
    local.size += state.size.value_or(0);
    local.is_started |= state.size.has_value();
    local.has_weights &= state.is_complete;
  }
  local.complete = local.has_weights && (variant.is_gguf() || snapshot.listing.contains("tokenizer.json"));
  for (const std::string& path : variant.side_files) {
    const FileState state = file_state(cache, snapshot, path);
    local.size += state.size.value_or(0);
    local.files.push_back(path);
    if (state.is_complete || path == "README.md") continue;  // transformers leaves the model card out
    if (is_additional_template(path) && !state.size) {
      local.absent_templates.push_back(path);
    } else if (is_processor_settings(path)) {
      local.lacks_processor_settings = true;
    } else {
      local.complete = false;
    }
  }
  return local;
}

std::optional<std::filesystem::path> local_projector_of(const Snapshot& snapshot, const Variant& variant) {
  Listing on_disk;
  for (const auto& [path, file] : snapshot.listing) {
    if (is_projector_file(path) && size_on_disk(snapshot.folder / path) == file.size) on_disk[path] = file;
  }
  const std::optional<Variant> projector = projector_in(on_disk, variant);
  return projector ? std::optional(snapshot.folder / projector->entry) : std::nullopt;
}

std::vector<Variant> matches_in_snapshot(const Snapshot& snapshot, std::string_view quant) {
  return (snapshot.is_listed ? best_matches : exact_matches)(variants_in(snapshot.listing), quant);
}

std::optional<LocalModel> find_complete(const RepositoryCache& cache, const ModelName& name) {
  for (const Snapshot& snapshot : cache.snapshots(name.revision)) {
    const std::vector<Variant> matches = matches_in_snapshot(snapshot, name.quant);
    if (!are_one_model(matches)) continue;
    for (const Variant& variant : matches) {
      LocalModel local = local_model_of(cache, snapshot, variant);
      if (local.complete) return local;
    }
  }
  return std::nullopt;
}

std::vector<LocalModel> local_models_in(const RepositoryCache& cache, const std::string& revision) {
  std::vector<LocalModel> models;
  for (const Snapshot& snapshot : cache.snapshots(revision)) {
    const std::vector<Variant> variants = variants_in(snapshot.listing);
    for (const Variant& variant : variants) {
      LocalModel local = local_model_of(cache, snapshot, variant);
      if (!local.is_started) continue;
      if (const auto projector = local_projector_of(snapshot, variant))
        local.size += size_on_disk(*projector).value_or(0);
      if (!variant.is_gguf() && exact_matches(variants, kDefaultQuant).empty()) local.variant.tag.clear();
      const auto newer =
          std::ranges::find_if(models, [&](const LocalModel& other) { return other.variant.tag == local.variant.tag; });
      if (newer == models.end()) {
        models.push_back(std::move(local));
      } else if (local.complete && !newer->complete) {
        *newer = std::move(local);
      }
    }
  }
  return models;
}

}  // namespace samovar::hub
