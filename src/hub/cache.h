// One repository's folder in the Hugging Face cache, laid out as huggingface_hub lays it out:
//
//   models--OWNER--NAME/blobs/CHECKSUM             a file's content; CHECKSUM.incomplete while it downloads
//   models--OWNER--NAME/snapshots/COMMIT/PATH      a relative link to its blob
//   models--OWNER--NAME/trees/COMMIT.json          the commit's listing, so that a model's files are known offline
//   models--OWNER--NAME/refs/main                  the newest commit; other branches and tags lie beside it
//   .locks/models--OWNER--NAME/CHECKSUM.lock
//
// The const functions write nothing, so a cache may be read-only.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hub/disk.h"
#include "hub/environment.h"
#include "hub/listing.h"

namespace samovar::hub {

struct Snapshot {
  std::filesystem::path folder;
  Listing listing;
  bool is_listed = false;  // if false, `listing` has only the files on disk, without checksums
};

// Lists the files under a folder, with sizes but no checksums.
Listing listing_of(const std::filesystem::path& folder);

class RepositoryCache {
 public:
  explicit RepositoryCache(std::string repository, const std::filesystem::path& root = cache_folder());

  // The repository that has this folder, if its name is of that form.
  static std::optional<RepositoryCache> at(const std::filesystem::path& folder);

  // Every repository in the cache.
  static std::vector<RepositoryCache> all(const std::filesystem::path& root = cache_folder());

  const std::string& repository() const { return repository_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path blob(const ListedFile& file) const { return folder_ / "blobs" / file.checksum; }
  std::filesystem::path partial_blob(const ListedFile& file) const { return blob(file) += ".incomplete"; }
  std::filesystem::path snapshot_folder(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // The snapshots of a revision. For the empty revision: the main branch's snapshot first, and then, from newest to
  // oldest, every snapshot that no other ref points to.
  std::vector<Snapshot> snapshots(const std::string& revision) const;

  // The empty revision (main), and one name for each other commit that a branch, a tag or a download has pinned.
  std::vector<std::string> revisions() const;

  FileLock lock_blob(const ListedFile& file, std::string_view path);
  // Downloads take this lock shared, and removal takes it exclusive.
  FileLock lock_repository(FileLock::Kind kind);

  void begin_snapshot(const std::string& revision, const std::string& commit, const Listing& listing);
  void link(const std::string& commit, const std::string& path, const ListedFile& file);
  void set_reference(const std::string& revision, const std::string& commit);

 private:
  std::filesystem::path lock_path(const std::string& name) const;
  std::filesystem::path listing_path(const std::string& commit) const { return folder_ / "trees" / (commit + ".json"); }
  std::filesystem::path reference_path(const std::string& revision) const;
  std::filesystem::path scratch_path() const;
  void replace_file(const std::filesystem::path& path, std::string_view content);
  Snapshot read_snapshot(const std::filesystem::path& folder) const;

  std::string repository_;
  std::filesystem::path folder_;
};

}  // namespace samovar::hub
