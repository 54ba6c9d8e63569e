#include "cache/disk/cache_folder.h"

#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"

namespace samovar::disk {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLabelFile = "label";
constexpr std::chrono::minutes kLongestWrite{1};
constexpr int kRemovalAttempts = 5;  // a write that was under way may add a file

bool has_hex_name(const fs::path& path, size_t digits) {
  const std::string name = path.filename().string();
  return name.size() == digits && from_hexadecimal(name);
}

bool is_named_by_key(const fs::path& path) { return has_hex_name(path, 32); }

std::vector<fs::path> entry_folders_in(const fs::path& space) {
  std::vector<fs::path> folders = paths_in(space);
  std::error_code ignored;
  std::erase_if(folders, [&](const fs::path& path) { return !has_hex_name(path, 2) || fs::is_symlink(path, ignored); });
  return folders;
}

void remove_stale_temporaries_in(const fs::path& folder) {
  for (const fs::path& path : paths_in(folder)) {
    std::error_code error;
    if (!is_temporary(path)) continue;
    const FileTime written = fs::last_write_time(path, error);
    if (!error && written < FileTime::clock::now() - kLongestWrite) fs::remove_all(path, error);
  }
}

}  // namespace

CacheFolder::CacheFolder(const fs::path& folder, const Secret& secret, Statistics& statistics)
    : own_folder_(fs::absolute(folder) / secret.name_for("folder")), secret_(secret), statistics_(statistics) {}

size_t CacheFolder::count_other_keys() const {
  return std::ranges::count_if(paths_in(own_folder_.parent_path()), [&](const fs::path& path) {
    return is_named_by_key(path) && path != own_folder_ && !paths_in(path).empty();
  });
}

void CacheFolder::check_listable() const {
  std::vector folders{own_folder_.parent_path(), own_folder_};
  for (const fs::path& space : namespace_paths()) {
    folders.push_back(space);
    std::ranges::move(entry_folders_in(space), std::back_inserter(folders));
  }
  for (const fs::path& folder : folders) {
    std::error_code error;
    const fs::directory_iterator listing(folder, error);
    if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
      fail("Cannot list {}: {}. Run this as the user whose cache it is.", folder.string(), error.message());
  }
}

fs::path CacheFolder::path_for(const Label& label) const {
  // "shelf" is format 1's word for a namespace. It is hashed into the folder's name, so it must not change.
  return own_folder_ / secret_.name_for("shelf " + label.identity());
}

std::vector<fs::path> CacheFolder::namespace_paths() const {
  std::vector<fs::path> paths = paths_in(own_folder_);
  std::erase_if(paths, [](const fs::path& path) { return !is_named_by_key(path); });
  std::ranges::sort(paths);
  return paths;
}

std::optional<Label> CacheFolder::read_label(const fs::path& space) const {
  const std::string box = read_file_start(space / kLabelFile, 64 * kKiB).value_or("");
  const std::optional<std::string> text = secret_.derived("labels").opened(box, space.filename().native());
  return text ? std::optional(Label::from_text(*text)) : std::nullopt;
}

std::optional<Label> CacheFolder::valid_label(const fs::path& space) const {
  try {
    return read_label(space);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Label CacheFolder::label_at(const fs::path& path) const {
  return valid_label(path).value_or(Label{.model = "unknown", .tenant = {.name = "unknown"}});
}

Namespace CacheFolder::namespace_at(const fs::path& path) const {
  return {path, secret_, label_at(path), {}, statistics_, index_};
}

std::shared_ptr<const Namespace> CacheFolder::open(const Label& label, Lifetime lifetime) const {
  const fs::path path = path_for(label);
  make_private_folders(path);
  return std::make_shared<const Namespace>(path, secret_, label, lifetime, statistics_, index_);
}

bool CacheFolder::has_label(const Namespace& space) const {
  const std::optional<Label> stored = valid_label(path_for(space.label()));
  return stored && stored->text() == space.label().text();
}

void CacheFolder::write_label(const Namespace& space) const {
  if (space.is_cleared()) return;
  const fs::path path = path_for(space.label());
  try {
    if (std::error_code ignored; fs::exists(path / kLabelFile, ignored) && !read_label(path))
      space.discard(path / kLabelFile, "it is not the label that was written");
    write_private_file(path / kLabelFile,
                       secret_.derived("labels").sealed(space.label().text(), path.filename().native()));
  } catch (const Error& error) {
    statistics_.warn("label", fmt::format("A label of the disk cache is not written. {}", error.what()));
  }
}

std::vector<StoredFile> CacheFolder::entries_in(const fs::path& space, const std::function<bool()>& stops) {
  std::vector<StoredFile> files;
  for (const fs::path& folder : entry_folders_in(space)) {
    if (stops && stops()) break;
    for (const fs::path& path : paths_in(folder)) {
      std::error_code no_size;
      std::error_code no_time;
      StoredFile file{path.string(), fs::file_size(path, no_size), fs::last_write_time(path, no_time)};
      if (!no_size && !no_time && !is_temporary(path)) files.push_back(std::move(file));
    }
  }
  return files;
}

Amount CacheFolder::clear(const fs::path& space) const {
  const Label label = label_at(space);
  const fs::path renamed = temporary_name_beside(space);
  std::error_code error;
  fs::rename(space, renamed, error);
  if (error == std::errc::no_such_file_or_directory) return {};
  if (error) fail("Cannot clear {}: {}.", space.string(), error.message());
  Amount amount;
  for (const StoredFile& file : entries_in(renamed)) amount.add(file.size);
  statistics_.cleared(label, amount);
  for (int attempt = 0; attempt < kRemovalAttempts; ++attempt) {
    fs::remove_all(renamed, error);
    if (!error) return amount;
  }
  fail("Cannot remove {}: {}.", renamed.string(), error.message());
}

void CacheFolder::remove_stale_temporaries() const {
  for (const fs::path& path : paths_in(own_folder_)) {
    if (std::error_code ignored; is_temporary(path)) fs::remove_all(path, ignored);  // a half-cleared namespace
  }
  for (const fs::path& space : namespace_paths()) {
    remove_stale_temporaries_in(space);
    for (const fs::path& folder : entry_folders_in(space)) remove_stale_temporaries_in(folder);
  }
}

}  // namespace samovar::disk
