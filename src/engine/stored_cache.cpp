#include "engine/stored_cache.h"

#include <algorithm>

#include "base/log.h"

namespace samovar {
namespace {

constexpr size_t kFewestHashDigits = 8;

disk::Secret key_of_existing(const StorageOptions& options) {
  if (std::error_code ignored; !is_directory(options.cache.folder, ignored))
    fail("There is no folder {}. Give --cache-dir as the server had it.", options.cache.folder.string());
  return options.load_key(StorageOptions::MissingKey::refused);
}

bool passes(const disk::Label& label, const StoredCache::Filter& filter) {
  if (filter.tenant && label.tenant.name != *filter.tenant) return false;
  return !filter.model || is_name_of_model(*filter.model, label.model) ||
         (filter.model->size() >= kFewestHashDigits && label.weights().starts_with(*filter.model));
}

}  // namespace

StoredCache::StoredCache(const StorageOptions& options)
    : audit_(options.audit_file), ledger_(audit_), folder_(options.cache.folder, key_of_existing(options), ledger_) {
  if (folder_.count_other_keys() > 0) {
    log_warning("{} holds entries that were written with another cache key. They are left as they are.",
                options.cache.folder.string());
  }
}

std::vector<StoredCache::Part> StoredCache::list(const Filter& filter) const {
  std::vector<Part> parts;
  for (const std::filesystem::path& path : folder_.shelf_paths()) {
    Part part{path, folder_.label_at(path)};
    if (!passes(part.label, filter)) continue;
    for (const disk::StoredFile& file : disk::CacheFolder::entries_in(path)) {
      part.amount.add(file.size);
      part.last_use = std::max(part.last_use.value_or(file.used), file.used);
    }
    parts.push_back(std::move(part));
  }
  std::ranges::sort(parts, std::greater(),
                    [](const Part& part) { return part.last_use.value_or(disk::FileTime::min()); });
  return parts;
}

size_t StoredCache::verify(const Part& part) const {
  const disk::Shelf shelf = folder_.shelf_at(part.path);
  size_t damaged = 0;
  for (const disk::StoredFile& file : disk::CacheFolder::entries_in(part.path)) {
    const std::string problem = shelf.problem_of(file.path);
    if (problem.empty()) continue;
    shelf.discard(file.path, problem);
    ++damaged;
  }
  return damaged;
}

}  // namespace samovar
