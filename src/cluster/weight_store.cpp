#include "cluster/weight_store.h"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/private_files.h"
#include "base/sha256.h"
#include "formats/weights_hash.h"

namespace samovar::cluster {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = ".weights";

bool is_hash(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

WeightStore::WeightStore(const WeightStoreOptions& options, std::vector<StoreEntry> entries)
    : folder_(options.folder ? *options.folder : user_cache_folder() / "weights"),
      size_(options.size),
      entries_(std::move(entries)) {
  uint64_t total = 0;
  for (const StoreEntry& entry : entries_) total += entry.size;
  if (total > size_) {
    fail("Its weights take {}, but --weights-disk is {}. Raise that, or give this rank a copy of the model.",
         format_bytes(total), format_bytes(size_));
  }
  for (const StoreEntry& entry : entries_) files_.push_back(find(entry));
}

fs::path WeightStore::path_of(const StoreEntry& entry) const {
  if (!is_hash(entry.hash)) fail("Rank 0 has named a bundle of weights by something other than its hash.");
  return folder_ / (entry.hash + std::string(kEnding));
}

std::unique_ptr<MappedFile> WeightStore::find(const StoreEntry& entry) const {
  const fs::path path = path_of(entry);
  std::error_code ignored;
  if (!exists(path, ignored)) return nullptr;
  try {
    last_write_time(path, fs::file_time_type::clock::now(), ignored);
    auto file = std::make_unique<MappedFile>(path);
    if (file->bytes().size() != entry.size || file_sha256(*file) != entry.hash) fail("{} is damaged.", path.string());
    return file;
  } catch (const Error& error) {
    log_warning("{} It is fetched again.", error.what());
    return nullptr;
  }
}

std::vector<size_t> WeightStore::missing() const {
  std::vector<size_t> places;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (!files_[i]) places.push_back(i);
  }
  return places;
}

// Runs under the folder's lock, so any temporary file was left by a killed process. Files that are not named like a
// bundle belong to someone else, and stay.
void WeightStore::make_room() const {
  std::error_code ignored;
  uint64_t total = 0;
  for (const StoreEntry& entry : entries_) total += entry.size;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> others;
  for (const fs::path& path : paths_in(folder_)) {
    const std::string name = path.stem().string();
    const auto own = std::ranges::find(entries_, name, &StoreEntry::hash);
    if (is_temporary(path) || (own != entries_.end() && !files_[own - entries_.begin()])) {
      remove(path, ignored);
    } else if (own == entries_.end() && path.extension() == kEnding && is_hash(name) &&
               is_regular_file(path, ignored)) {
      others.emplace(last_write_time(path, ignored), path);
    }
  }
  for (const auto& [time, path] : others) {
    total += file_size(path, ignored);
    if (total > size_) remove(path, ignored);
  }
}

void WeightStore::write(const StoreEntry& entry, const std::function<Bytes()>& next_portion) const {
  write_private_file(path_of(entry), [&](const OpenFile& file) {
    Hasher hasher = Hasher::sha256();
    for (uint64_t left = entry.size; left > 0;) {
      const Bytes portion = next_portion();
      const std::string_view bytes(reinterpret_cast<const char*>(portion.data()), portion.size());
      if (bytes.empty() || bytes.size() > left) break;
      hasher.add(bytes);
      file.write(bytes);
      left -= bytes.size();
    }
    if (hasher.hex_digest() != entry.hash)
      fail(
          "The weights from rank 0 differ from their hash. Check the network, and that the model's file is unchanged.");
  });
}

std::vector<std::unique_ptr<MappedFile>> WeightStore::complete(const std::function<Bytes()>& next_portion) && {
  make_private_folders(folder_);
  const OpenFile folder(folder_, O_RDONLY);
  folder.lock();
  make_room();
  for (const size_t i : missing()) {
    write(entries_[i], next_portion);
    files_[i] = std::make_unique<MappedFile>(path_of(entries_[i]));
  }
  return std::move(files_);
}

}  // namespace samovar::cluster
