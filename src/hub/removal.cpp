#include "hub/removal.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "hub/foreign_models.h"
#include "hub/holdings.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

// One step along a link, as written. Empty for anything else.
fs::path link_target(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::read_symlink(path, error);
  return error ? fs::path() : (path.parent_path() / target).lexically_normal();
}

// Deletes files, never through a link, and keeps count.
class Sweeper {
 public:
  explicit Sweeper(const RepositoryCache& cache) : root_(cache.folder().parent_path().lexically_normal()) {}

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

  // huggingface_hub may keep a blob in a store that all repositories share, blobs/XX/HASH, and link to it.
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

struct Parts {
  std::set<fs::path> places;  // in snapshots
  std::set<fs::path> blobs;
};

void add_parts(Parts& parts, const RepositoryCache& cache, const Snapshot& snapshot, const Variant& variant) {
  const fs::path blob_folder = (cache.folder() / "blobs").lexically_normal();
  for (const std::string& path : holding_of(cache, snapshot, variant).files) {
    parts.places.insert(snapshot.folder / path);
    const fs::path target = link_target(snapshot.folder / path);
    if (target.parent_path() == blob_folder) parts.blobs.insert(target);
    const auto listed = snapshot.listing.find(path);
    if (snapshot.is_listed && listed != snapshot.listing.end()) parts.blobs.insert(cache.partial_blob(listed->second));
  }
}

Parts parts_of(const RepositoryCache& cache, const ModelName& name) {
  Parts parts;
  for (const Snapshot& snapshot : cache.snapshots(name.revision)) {
    std::vector<Variant> named =
        name.quant.empty() ? variants_in(snapshot.listing) : variants_for(snapshot, name.quant);
    std::erase_if(named, [&](const Variant& variant) { return !holding_of(cache, snapshot, variant).begun; });
    if (!named.empty() && !name.quant.empty()) named = {choose_variant(named, name)};
    for (const Variant& variant : named) add_parts(parts, cache, snapshot, variant);
  }
  return parts;
}

[[noreturn]] void fail_not_cached(const ModelName& name) {
  if (const auto model = find_foreign_model(name)) {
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
  Sweeper sweeper(cache);
  sweeper.remove_folder(cache.folder());
  return sweeper.finish();
}

uint64_t remove_variant(RepositoryCache& cache, const ModelName& name) {
  require_folder(cache, name);
  const FileLock lock = cache.lock_repository(FileLock::Kind::exclusive);
  Parts parts = parts_of(cache, name);
  if (parts.places.empty()) fail_not_cached(name);

  Sweeper sweeper(cache);
  for (const fs::path& place : parts.places) sweeper.remove(place);
  for (const fs::path& path : entries_of(cache.folder() / "snapshots", /*descend=*/true)) {
    parts.blobs.erase(link_target(path));
  }
  for (const fs::path& blob : parts.blobs) sweeper.remove(blob);

  const auto holds_files = [&](const char* part) {
    return std::ranges::any_of(entries_of(cache.folder() / part, /*descend=*/true),
                               [](const fs::path& path) { return size_on_disk(path).has_value(); });
  };
  if (!holds_files("blobs") && !holds_files("snapshots")) sweeper.remove_folder(cache.folder());
  return sweeper.finish();
}

}  // namespace samovar::hub
