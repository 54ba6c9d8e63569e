// One repository's folder in the Hugging Face cache, laid out as huggingface_hub lays it out:
//
//   models--OWNER--NAME/blobs/CHECKSUM             a file's bytes; CHECKSUM.incomplete while they arrive
//   models--OWNER--NAME/snapshots/COMMIT/PATH      a relative link to its blob
//   models--OWNER--NAME/trees/COMMIT.json          the commit's listing, which says offline what a model consists of
//   models--OWNER--NAME/refs/main                  the newest commit
//   .locks/models--OWNER--NAME/CHECKSUM.lock
//
// The const functions write nothing, so a cache may be read-only.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/disk.h"
#include "hub/listing.h"

namespace samovar::hub {

struct Snapshot {
  std::filesystem::path folder;
  Listing listing;
  bool is_listed = false;  // if not, `listing` holds only the files that are there, without checksums
};

class RepositoryCache {
 public:
  explicit RepositoryCache(std::string repository);

  // All that the cache has.
  static std::vector<RepositoryCache> all();

  const std::string& repository() const { return repository_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path blob(const ListedFile& file) const { return folder_ / "blobs" / file.checksum; }
  std::filesystem::path partial_blob(const ListedFile& file) const { return blob(file) += ".incomplete"; }
  std::filesystem::path snapshot_folder(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // The main branch's first, then the others from new to old. Those that only another branch names are left out.
  std::vector<Snapshot> snapshots() const;

  FileLock lock_blob(const ListedFile& file, std::string_view path);
  // Downloads share this lock, and removal takes it alone.
  FileLock lock_repository(FileLock::Kind kind);

  void begin_snapshot(const std::string& commit, const Listing& listing);
  void link(const std::string& commit, const std::string& path, const ListedFile& file);
  void set_main(const std::string& commit);

 private:
  std::filesystem::path lock_path(const std::string& name) const;
  std::filesystem::path listing_path(const std::string& commit) const { return folder_ / "trees" / (commit + ".json"); }
  std::filesystem::path scratch_path() const;
  void replace_file(const std::filesystem::path& path, std::string_view content);
  Snapshot read_snapshot(const std::filesystem::path& folder) const;

  std::string repository_;
  std::filesystem::path folder_;
};

}  // namespace samovar::hub
