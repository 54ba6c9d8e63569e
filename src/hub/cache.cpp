#include "hub/cache.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <random>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"
#include "hub/model_name.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";
constexpr std::string_view kCacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n";  // tells backups to skip it

std::string read_reference(const fs::path& path) {
  const std::string text = size_on_disk(path) ? read_text_file(path) : std::string();
  return text.substr(0, text.find_first_of("\r\n"));
}

}  // namespace

Listing listing_of(const fs::path& folder) {
  Listing listing;
  for (const fs::path& path : entries_of(folder, /*descend=*/true)) {
    if (const auto size = size_on_disk(path)) listing[path.lexically_relative(folder).string()].size = *size;
  }
  return listing;
}

RepositoryCache::RepositoryCache(std::string repository, const fs::path& root) : repository_(std::move(repository)) {
  std::string name = repository_;
  folder_ = root / name.replace(name.find('/'), 1, "--").insert(0, kFolderPrefix);
}

std::optional<RepositoryCache> RepositoryCache::at(const fs::path& folder) {
  std::string name = folder.filename().string();
  if (!name.starts_with(kFolderPrefix)) return std::nullopt;
  const size_t separator = name.erase(0, kFolderPrefix.size()).find("--");
  if (separator == std::string::npos || !is_repository_name(name.replace(separator, 2, "/"))) return std::nullopt;
  return RepositoryCache(name, folder.parent_path());
}

std::vector<RepositoryCache> RepositoryCache::all(const fs::path& root) {
  std::vector<RepositoryCache> caches;
  for (const fs::path& folder : entries_of(root)) {
    if (std::optional<RepositoryCache> cache = at(folder)) caches.push_back(std::move(*cache));
  }
  return caches;
}

std::vector<Snapshot> RepositoryCache::snapshots(const std::string& revision) const {
  if (!revision.empty()) {
    const std::string commit = is_git_hash(revision) ? revision : read_reference(reference_path(revision));
    if (!is_git_hash(commit)) return {};
    return {read_snapshot(snapshot_folder(commit))};
  }
  const std::string main = read_reference(reference_path(""));
  std::set<std::string> referenced;
  for (const fs::path& reference : entries_of(folder_ / "refs", /*descend=*/true)) {
    referenced.insert(read_reference(reference));
  }
  std::vector<std::pair<fs::file_time_type, fs::path>> folders;
  for (const fs::path& folder : entries_of(folder_ / "snapshots")) {
    const std::string commit = folder.filename().string();
    if (!is_git_hash(commit) || (commit != main && referenced.contains(commit))) continue;
    std::error_code ignored;
    folders.emplace_back(commit == main ? fs::file_time_type::max() : fs::last_write_time(folder, ignored), folder);
  }
  std::sort(folders.rbegin(), folders.rend());
  std::vector<Snapshot> snapshots;
  snapshots.reserve(folders.size());
  for (const auto& entry : folders) snapshots.push_back(read_snapshot(entry.second));
  return snapshots;
}

std::vector<std::string> RepositoryCache::revisions() const {
  std::map<std::string, std::string> names;  // by commit
  for (const auto& [revision, file] : listing_of(folder_ / "refs")) {
    std::string& name = names[read_reference(reference_path(revision))];
    if (name.empty() || is_git_hash(name)) name = revision;
  }
  names.erase(read_reference(reference_path("")));
  std::vector<std::string> revisions{""};
  for (const auto& [commit, name] : names) revisions.push_back(name);
  return revisions;
}

Snapshot RepositoryCache::read_snapshot(const fs::path& folder) const {
  const fs::path stored = listing_path(folder.filename().string());
  // huggingface_hub makes this file readable only by its owner.
  if (access(stored.c_str(), R_OK) == 0) {
    if (auto listing = parse_stored_listing(read_text_file(stored))) return {folder, std::move(*listing), true};
    log_debug("{} cannot be understood; going by the files that are there.", stored.string());
  }
  return {folder, listing_of(folder)};
}

FileLock RepositoryCache::lock_blob(const ListedFile& file, std::string_view path) {
  return {lock_path(file.checksum), FileLock::Kind::exclusive, path};
}

FileLock RepositoryCache::lock_repository(FileLock::Kind kind) { return {lock_path("samovar"), kind, repository_}; }

void RepositoryCache::begin_snapshot(const std::string& revision, const std::string& commit, const Listing& listing) {
  std::error_code ignored;
  const bool is_new = !fs::exists(snapshot_folder(commit), ignored);
  make_folders(snapshot_folder(commit));
  // A snapshot that no ref points to would be mistaken for an older commit of the main branch.
  if (is_new && !revision.empty()) set_reference(commit, commit);
  const fs::path tag = folder_.parent_path() / "CACHEDIR.TAG";
  if (!size_on_disk(tag)) replace_file(tag, kCacheTag);
  // Other programs trust the checksums in a stored listing, so store it only if all of them are known.
  if (std::ranges::none_of(listing, [](const auto& entry) { return entry.second.checksum.empty(); })) {
    replace_file(listing_path(commit), format_stored_listing(listing));
  }
}

void RepositoryCache::link(const std::string& commit, const std::string& path, const ListedFile& file) {
  const fs::path destination = snapshot_folder(commit) / path;
  make_folders(destination.parent_path());
  fs::path source = scratch_path();
  if (symlink(blob(file).lexically_relative(destination.parent_path()).c_str(), source.c_str()) != 0) {
    if (errno != EPERM && errno != ENOTSUP && errno != ENOSYS) fail_to_write(destination, errno);
    source = blob(file);  // the file system has no symlinks, so move the blob itself into the snapshot
  }
  if (std::rename(source.c_str(), destination.c_str()) != 0) fail_to_write(destination, errno);
}

void RepositoryCache::set_reference(const std::string& revision, const std::string& commit) {
  replace_file(reference_path(revision), commit);
}

fs::path RepositoryCache::reference_path(const std::string& revision) const {
  return folder_ / "refs" / (revision.empty() ? kMainBranch : revision);
}

fs::path RepositoryCache::lock_path(const std::string& name) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (name + ".lock");
}

// A name for a temporary file. It is outside refs/ and snapshots/, where other programs interpret every file, and it is
// random because process ids repeat across containers.
fs::path RepositoryCache::scratch_path() const {
  std::random_device random;
  return folder_ / fmt::format("{:08x}{:08x}.tmp", random(), random());
}

void RepositoryCache::replace_file(const fs::path& path, std::string_view content) {
  AtomicFile file(open_for_writing(scratch_path()));
  file.write(content);
  make_folders(path.parent_path());
  file.commit(path, {.is_durable = true});
}

}  // namespace samovar::hub
