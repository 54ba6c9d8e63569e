#include "runtime/stored_cache.h"

#include <algorithm>

#include "base/log.h"

namespace samovar {
namespace {

constexpr size_t kMinHashDigits = 8;

disk::Secret load_existing_key(const StorageOptions& options) {
  if (std::error_code ignored; !is_directory(options.cache.folder, ignored))
    fail("There is no folder {}. Give --cache-dir as the server had it.", options.cache.folder.string());
  return options.load_key(StorageOptions::MissingKey::refuse);
}

bool matches_filter(const disk::Label& label, const DiskCacheAdmin::Filter& filter) {
  if (filter.tenant && label.tenant.name != *filter.tenant) return false;
  return !filter.model || is_name_of_model(*filter.model, label.model) ||
         is_name_of_model(name_of_model_at(*filter.model), label.model) ||
         (filter.model->size() >= kMinHashDigits && label.weights().starts_with(*filter.model));
}

}  // namespace

DiskCacheAdmin::DiskCacheAdmin(const StorageOptions& options)
    : audit_(options.audit_file),
      statistics_(audit_),
      folder_(options.cache.folder, load_existing_key(options), statistics_) {
  folder_.check_listable();
  const std::filesystem::path& folder = options.cache.folder;
  const bool has_own = !paths_in(folder_.own_folder()).empty();
  const auto report = [&](const std::string& message) {
    if (!has_own) throw Error(message);
    log_line(LogLevel::warning, message);
  };
  if (!paths_in(folder / kSlotCacheFolder / folder_.own_folder().filename()).empty())
    report(fmt::format("Saved slots have a cache of their own, {}. Name that with --cache-dir.",
                       (folder / kSlotCacheFolder).string()));
  if (folder_.count_other_keys() > 0)
    report(fmt::format(
        "{} holds entries that were written with another cache key. They stay until --cache-key-file names it.",
        folder.string()));
}

std::vector<DiskCacheAdmin::Part> DiskCacheAdmin::list(const Filter& filter) const {
  std::vector<Part> parts;
  for (const std::filesystem::path& path : folder_.namespace_paths()) {
    const std::optional<disk::Label> label = folder_.read_label(path);
    Part part{path, label ? *label : folder_.label_at(path), label.has_value()};
    if (part.is_labelled && !matches_filter(part.label, filter)) continue;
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

size_t DiskCacheAdmin::verify(const Part& part) const {
  const disk::Namespace space = folder_.namespace_at(part.path);
  size_t damaged = 0;
  for (const disk::StoredFile& file : disk::CacheFolder::entries_in(part.path)) {
    const std::string problem = space.problem_of(file.path);
    if (problem.empty()) continue;
    space.discard(file.path, problem);
    ++damaged;
  }
  if (part.is_labelled || part.amount.entries == 0) return damaged;
  log_warning("The label of {} is damaged. Its entries are listed as unknown until a request uses them.",
              part.path.string());
  return damaged + 1;
}

disk::Amount DiskCacheAdmin::clear(const std::vector<Part>& parts) const {
  disk::Amount total;
  for (const Part& part : parts) {
    const disk::Amount amount = folder_.clear(part.path);
    total = {total.entries + amount.entries, total.bytes + amount.bytes};
  }
  folder_.remove_stale_temporaries();
  return total;
}

}  // namespace samovar
