#include "hub/removal.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "hub/external_models.h"
#include "hub/local_models.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

// The target of a symlink, without following further links. Empty if `path` is not a symlink.
fs::path link_target(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::read_symlink(path, error);
  return error ? fs::path() : (path.parent_path() / target).lexically_normal();
}

// Deletes files without following symlinks, and counts the bytes freed.
class FileRemover {
 public:
  explicit FileRemover(const RepositoryCache& cache) : root_(cache.folder().parent_path().lexically_normal()) {}

  void remove(const fs::path& path) {
    const fs::path target = link_target(path);
    if (target.empty()) freed_ += size_on_disk(path).value_or(0);
    if (target.parent_path().parent_path() == root_ / "blobs") shared_blobs_.insert(target);
    std::error_code error;
    fs::remove(path, error);
    if (error) fail("Cannot remove {}: {}.", path.string(), error.message());
  }

  void remove_folder(const fs::path& folder) {
    const std::vector<fs::path> paths = entries_of(folder, /*descend=*/true);
    std::for_each(paths.rbegin(), paths.rend(), [&](const fs::path& path) { remove(path); });
    remove(folder);
  }

  // huggingface_hub may keep a blob in a folder that all repositories share, blobs/XX/HASH, and link to it. This
  // deletes those that have lost their last link, and returns the total bytes freed.
  uint64_t finish() {
    for (const fs::path& blob : std::set(shared_blobs_)) {
      const FileLock lock(fs::path(blob) += ".lock", FileLock::Kind::exclusive, blob.string());
      if (is_shared_blob_used(blob)) continue;
      remove(blob);
      remove(fs::path(blob) += ".refs");
    }
    return freed_;
  }

 private:
  bool is_shared_blob_used(const fs::path& blob) const {
    return std::ranges::any_of(entries_of(root_), [&](const fs::path& repository) {
      return std::ranges::any_of(entries_of(repository / "blobs"),
                                 [&](const fs::path& path) { return link_target(path) == blob; });
    });
  }

  fs::path root_;
  std::set<fs::path> shared_blobs_;
  uint64_t freed_ = 0;
};

struct VariantPaths {
  std::set<fs::path> snapshot_paths;  // their paths in snapshots/
  std::set<fs::path> blobs;
};

void add_paths(VariantPaths& paths, const RepositoryCache& cache, const Snapshot& snapshot, const Variant& variant) {
  const fs::path blob_folder = (cache.folder() / "blobs").lexically_normal();
  for (const std::string& path : local_model_of(cache, snapshot, variant).files) {
    paths.snapshot_paths.insert(snapshot.folder / path);
    const fs::path target = link_target(snapshot.folder / path);
    if (target.parent_path() == blob_folder) paths.blobs.insert(target);
    const auto listed = snapshot.listing.find(path);
    if (snapshot.is_listed && listed != snapshot.listing.end()) paths.blobs.insert(cache.partial_blob(listed->second));
  }
}

// A snapshot's projectors serve all its GGUF models, and go with the last of them.
std::vector<Variant> projectors_left_unused(const RepositoryCache& cache, const Snapshot& snapshot,
                                            const std::vector<Variant>& removed) {
  const auto stays = [&](const Variant& variant) {
    return variant.is_gguf() && std::ranges::count(removed, variant.entry, &Variant::entry) == 0 &&
           local_model_of(cache, snapshot, variant).is_started;
  };
  std::vector<Variant> projectors;
  if (removed.empty() || std::ranges::any_of(variants_in(snapshot.listing), stays)) return projectors;
  for (const auto& [path, file] : snapshot.listing) {
    if (is_projector_file(path)) projectors.push_back({.entry = path});
  }
  return projectors;
}

VariantPaths paths_of(const RepositoryCache& cache, const ModelName& name) {
  VariantPaths paths;
  for (const Snapshot& snapshot : cache.snapshots(name.revision)) {
    std::vector<Variant> matches =
        name.quant.empty() ? variants_in(snapshot.listing) : matches_in_snapshot(snapshot, name.quant);
    std::erase_if(matches,
                  [&](const Variant& variant) { return !local_model_of(cache, snapshot, variant).is_started; });
    if (!matches.empty() && !name.quant.empty()) matches = {choose_variant(matches, name)};
    for (const Variant& variant : matches) add_paths(paths, cache, snapshot, variant);
    for (const Variant& file : projectors_left_unused(cache, snapshot, matches))
      add_paths(paths, cache, snapshot, file);
  }
  return paths;
}

[[noreturn]] void fail_not_cached(const ModelName& name) {
  if (const auto model = find_external_model(name)) {
    fail("{} is {}'s download, which samovar leaves alone. Remove it there, or delete {}.", name.text(), model->program,
         model->path.string());
  }
  fail("{} is not in the cache. 'samovar list' shows what is.", name.text());
}

void require_folder(const RepositoryCache& cache, const ModelName& name) {
  std::error_code ignored;
  if (!fs::is_directory(cache.folder(), ignored)) fail_not_cached(name);
}

}  // namespace

uint64_t remove_repository(RepositoryCache& cache) {
  require_folder(cache, {cache.repository()});
  const FileLock lock = cache.lock_repository(FileLock::Kind::exclusive);
  FileRemover remover(cache);
  remover.remove_folder(cache.folder());
  return remover.finish();
}

uint64_t remove_variant(RepositoryCache& cache, const ModelName& name) {
  require_folder(cache, name);
  const FileLock lock = cache.lock_repository(FileLock::Kind::exclusive);
  VariantPaths paths = paths_of(cache, name);
  if (paths.snapshot_paths.empty()) fail_not_cached(name);

  FileRemover remover(cache);
  for (const fs::path& path : paths.snapshot_paths) remover.remove(path);
  for (const fs::path& path : entries_of(cache.folder() / "snapshots", /*descend=*/true)) {
    paths.blobs.erase(link_target(path));
  }
  for (const fs::path& blob : paths.blobs) remover.remove(blob);

  const auto holds_files = [&](const char* part) {
    return std::ranges::any_of(entries_of(cache.folder() / part, /*descend=*/true),
                               [](const fs::path& path) { return size_on_disk(path).has_value(); });
  };
  if (!holds_files("blobs") && !holds_files("snapshots")) remover.remove_folder(cache.folder());
  return remover.finish();
}

}  // namespace samovar::hub
