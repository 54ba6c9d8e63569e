#include "hub/holdings.h"

#include <algorithm>

#include "base/log.h"
#include "base/text_file.h"
#include "formats/checkpoint.h"

namespace samovar::hub {
namespace {

// Empty if the index that names them is missing or damaged.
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

struct Stock {
  std::optional<uint64_t> size;  // of the file, or of its partial download
  bool whole = false;
};

Stock stock_of(const RepositoryCache& cache, const Snapshot& snapshot, const std::string& path) {
  const auto listed = snapshot.listing.find(path);
  if (listed == snapshot.listing.end()) return {};
  if (const auto size = size_on_disk(snapshot.folder / path)) return {size, *size == listed->second.size};
  return {size_on_disk(cache.partial_blob(listed->second))};
}

}  // namespace

Holding holding_of(const RepositoryCache& cache, const Snapshot& snapshot, const Variant& variant) {
  Holding holding{.variant = variant,
                  .path = variant.is_gguf() ? snapshot.folder / variant.entry : snapshot.folder,
                  .files = weight_files(snapshot, variant)};
  holding.has_weights = !holding.files.empty();
  for (const std::string& path : holding.files) {
    const Stock stock = stock_of(cache, snapshot, path);
    holding.size += stock.size.value_or(0);
    holding.begun |= stock.size.has_value();
    holding.has_weights &= stock.whole;
  }
  holding.complete = holding.has_weights && (variant.is_gguf() || snapshot.listing.contains("tokenizer.json"));
  for (const std::string& path : variant.side_files) {
    const Stock stock = stock_of(cache, snapshot, path);
    holding.size += stock.size.value_or(0);
    holding.files.push_back(path);
    if (stock.whole || path == "README.md") continue;  // transformers leaves the model card out
    if (is_additional_template(path) && !stock.size) {
      holding.absent_templates.push_back(path);
    } else {
      holding.complete = false;
    }
  }
  return holding;
}

std::vector<Variant> variants_for(const Snapshot& snapshot, std::string_view quant) {
  return (snapshot.is_listed ? variants_meant : variants_named)(variants_in(snapshot.listing), quant);
}

std::optional<Holding> find_complete(const RepositoryCache& cache, const ModelName& name) {
  for (const Snapshot& snapshot : cache.snapshots(name.revision)) {
    const std::vector<Variant> named = variants_for(snapshot, name.quant);
    if (!are_one_model(named)) continue;
    for (const Variant& variant : named) {
      Holding holding = holding_of(cache, snapshot, variant);
      if (holding.complete) return holding;
    }
  }
  return std::nullopt;
}

std::vector<Holding> holdings_in(const RepositoryCache& cache, const std::string& revision) {
  std::vector<Holding> holdings;
  for (const Snapshot& snapshot : cache.snapshots(revision)) {
    const std::vector<Variant> variants = variants_in(snapshot.listing);
    for (const Variant& variant : variants) {
      Holding holding = holding_of(cache, snapshot, variant);
      if (!holding.begun) continue;
      if (!variant.is_gguf() && variants_named(variants, kDefaultQuant).empty()) holding.variant.tag.clear();
      const auto newer = std::ranges::find_if(
          holdings, [&](const Holding& other) { return other.variant.tag == holding.variant.tag; });
      if (newer == holdings.end()) {
        holdings.push_back(std::move(holding));
      } else if (holding.complete && !newer->complete) {
        *newer = std::move(holding);
      }
    }
  }
  return holdings;
}

}  // namespace samovar::hub
