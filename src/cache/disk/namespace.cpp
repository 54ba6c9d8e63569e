#include "cache/disk/namespace.h"

#include <fcntl.h>

#include <algorithm>
#include <bitset>

#include "base/error.h"

namespace samovar::disk {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNotAuthentic = "it was changed, cut short or renamed";
constexpr std::string_view kWrongSize = "its size is wrong";

// What is wrong with a file of this size that does not open.
std::string_view problem_at(size_t size) { return size < EntryFile::size_for(0) ? kWrongSize : kNotAuthentic; }

// Lists the key's siblings in a folder, best possible match first. Returns nothing if the folder has too many names.
std::optional<std::vector<Sibling>> few_siblings_in(const fs::path& folder, const SiblingNames& names,
                                                    const EntryKey& key) {
  const std::optional<std::vector<std::string>> listed = names_in(folder, SiblingIndex::kFewNames);
  if (!listed) return std::nullopt;
  std::vector<Sibling> siblings;
  for (const std::string& name : *listed) {
    if (const std::optional<Sibling> sibling = names.sibling_named(name, key.group)) siblings.push_back(*sibling);
  }
  const Sibling wanted = names.sibling_for(key);
  std::ranges::sort(siblings, std::greater(),
                    [&](const Sibling& sibling) { return sibling.max_common_length(wanted); });
  return siblings;
}

}  // namespace

Namespace::Namespace(const fs::path& folder, const Secret& secret, Label label, Lifetime lifetime,
                     Statistics& statistics, SiblingIndex& index)
    : folder_(folder),
      open_folder_(folder, O_RDONLY | O_DIRECTORY),
      naming_(secret.derived("names " + folder.filename().string())),
      sealing_(secret.derived("entries " + folder.filename().string())),
      label_(std::move(label)),
      lifetime_(lifetime),
      statistics_(statistics),
      index_(index) {}

fs::path Namespace::path_of(const EntryKey& key) const {
  const SiblingNames names(naming_, key.before);
  return folder_ / names.folder() / names.name_of(key);
}

fs::path Namespace::path_of_note(std::string_view key) const {
  const std::string name = naming_.derived("notes").name_for(key);
  return folder_ / name.substr(0, 2) / name;
}

bool Namespace::is_fresh(const fs::path& file) const {
  std::error_code error;
  const FileTime used = fs::last_write_time(file, error);
  return !error && (!lifetime_ || used + *lifetime_ > FileTime::clock::now());
}

bool Namespace::record_use(const EntryKey& key, FileTime time) const { return touch(path_of(key), time); }

bool Namespace::record_use(const Note& note, FileTime time) const {
  return read_note(note.key) == note.text && touch(path_of_note(note.key), time);
}

bool Namespace::touch(const fs::path& file, FileTime time) const {
  if (!is_fresh(file)) return false;
  std::error_code ignored;  // a read-only cache can still be read
  if (fs::last_write_time(file, ignored) < time) fs::last_write_time(file, time, ignored);
  return true;
}

// A file that cannot be read now is not known to be damaged, and stays.
std::optional<std::string> Namespace::read_start(const fs::path& file, size_t most) const {
  try {
    return read_file_start(file, most);
  } catch (const Error& error) {
    statistics_.warn("unreadable", fmt::format("An entry of the disk cache is left out. {}", error.what()));
    return std::nullopt;
  }
}

std::optional<EntryKey> Namespace::read_key(const fs::path& file, const EntryKey& sibling) const {
  const std::optional<std::string> start = is_fresh(file) ? read_start(file, EntryFile::kLongestText) : std::nullopt;
  if (!start) return std::nullopt;
  std::optional<CacheText> text = EntryFile::open_text(*start, sealing_, file.filename().string());
  if (!text) {
    discard(file, problem_at(start->size()));
    return std::nullopt;
  }
  const EntryKey key{sibling.group, sibling.before, sibling.first_slot, std::move(*text)};
  return path_of(key) == file ? std::optional(key) : std::nullopt;
}

std::optional<EntryKey> Namespace::closest_to(const EntryKey& key) const {
  const SiblingNames names(naming_, key.before);
  const fs::path folder = folder_ / names.folder();
  std::optional<EntryKey> closest;
  std::optional<std::vector<Sibling>> candidates = few_siblings_in(folder, names, key);
  if (!candidates) {
    candidates = index_.closest_to(folder, names, key);
    // The index may be stale, but a sequence that continues a stored page must always find that page.
    if (std::vector<EntryKey> prefixes = prefixes_of(key); !prefixes.empty()) closest = std::move(prefixes.front());
  }
  const Sibling wanted = names.sibling_for(key);
  size_t longest = closest ? closest->text.size() : 0;
  for (const Sibling& sibling : *candidates) {
    if (sibling.max_common_length(wanted) <= longest) break;
    std::optional<EntryKey> stored = read_key(folder / names.name_of(sibling, key.group), key);
    if (!stored) index_.remove(folder, key, sibling);
    const size_t common = stored ? common_length(stored->text, key.text) : 0;
    if (common <= longest) continue;
    longest = common;
    closest = std::move(stored);
  }
  return closest;
}

// In a large folder it is quicker to probe for every length than to list the names.
std::vector<EntryKey> Namespace::prefixes_of(const EntryKey& key) const {
  const SiblingNames names(naming_, key.before);
  const fs::path folder = folder_ / names.folder();
  std::bitset<kPageTokens + 1> lengths;
  if (const std::optional<std::vector<Sibling>> siblings = few_siblings_in(folder, names, key)) {
    const Sibling wanted = names.sibling_for(key);
    for (const Sibling& sibling : *siblings) {
      if (sibling.max_common_length(wanted) == sibling.token_count) lengths.set(sibling.token_count);
    }
  } else {
    lengths.set();
  }
  std::vector<EntryKey> prefixes;
  for (size_t length = key.text.size(); length > 0; --length) {
    if (!lengths[length]) continue;
    EntryKey prefix{key.group, key.before, key.first_slot, CacheText::copy_of(key.text.view().first(length))};
    if (is_fresh(folder / names.name_of(prefix))) prefixes.push_back(std::move(prefix));
  }
  return prefixes;
}

std::vector<EntryKey> Namespace::siblings_of(const EntryKey& key, size_t most) const {
  const SiblingNames names(naming_, key.before);
  const fs::path folder = folder_ / names.folder();
  std::vector<EntryKey> keys;
  for (const std::string& name : names_in(folder).value_or(std::vector<std::string>())) {
    if (keys.size() == most) break;
    if (!names.sibling_named(name, key.group)) continue;
    if (std::optional<EntryKey> stored = read_key(folder / name, key)) keys.push_back(std::move(*stored));
  }
  return keys;
}

std::optional<EntryFile> Namespace::open_or_discard(std::string bytes, const fs::path& file) const {
  const size_t size = bytes.size();
  std::optional<EntryFile> entry_file = EntryFile::open(std::move(bytes), sealing_, file.filename().string());
  if (!entry_file) discard(file, problem_at(size));
  return entry_file;
}

std::optional<EntryFile> Namespace::read(const EntryKey& key, size_t content_size) const {
  const fs::path file = path_of(key);
  const size_t size = EntryFile::size_for(content_size, key.text);
  std::optional<std::string> bytes = read_start(file, size + 1);
  if (!bytes) return std::nullopt;
  if (bytes->size() == size) return open_or_discard(std::move(*bytes), file);
  discard(file, kWrongSize);
  return std::nullopt;
}

std::optional<std::string> Namespace::read_note(std::string_view key) const {
  const fs::path file = path_of_note(key);
  std::optional<std::string> bytes =
      is_fresh(file) ? read_start(file, EntryFile::size_for(kMaxNoteBytes)) : std::nullopt;
  std::optional<EntryFile> entry_file = bytes ? open_or_discard(std::move(*bytes), file) : std::nullopt;
  if (!entry_file) return std::nullopt;
  const std::span<const std::byte> content = entry_file->content();
  return std::string(reinterpret_cast<const char*>(content.data()), content.size());
}

void Namespace::write(const EntryKey& key, EntryFile& entry_file, FileTime time_of_use) const {
  const SiblingNames names(naming_, key.before);
  const fs::path folder = folder_ / names.folder();
  write_file(folder / names.name_of(key), entry_file, time_of_use);
  index_.add(folder, key, names.sibling_for(key));
}

void Namespace::write(const Note& note, FileTime time_of_use) const {
  EntryFile entry_file(note.text.size());
  std::ranges::copy(std::as_bytes(std::span(note.text)), entry_file.content().begin());
  write_file(path_of_note(note.key), entry_file, time_of_use);
}

void Namespace::write_file(const fs::path& file, EntryFile& entry_file, FileTime time_of_use) const {
  make_private_folder(file.parent_path());
  // Clearing moves the folder away. If that comes after this check, the temporary file goes with it.
  const auto finish = [&](const fs::path& temporary) {
    if (is_cleared()) fail("The cache was cleared.");
    std::error_code ignored;
    fs::last_write_time(temporary, time_of_use, ignored);
  };
  write_private_file(file, entry_file.seal(sealing_, file.filename().string()), {.before_rename = finish});
}

void Namespace::erase(const EntryKey& key) const {
  const SiblingNames names(naming_, key.before);
  const fs::path folder = folder_ / names.folder();
  std::error_code ignored;
  fs::remove(folder / names.name_of(key), ignored);
  index_.remove(folder, key, names.sibling_for(key));
}

std::string Namespace::problem_of(const fs::path& file) const {
  std::optional<std::string> bytes = read_file_start(file, SIZE_MAX);
  if (!bytes) return "";
  const size_t size = bytes->size();
  return EntryFile::open(std::move(*bytes), sealing_, file.filename().string()) ? "" : std::string(problem_at(size));
}

void Namespace::discard(const fs::path& file, std::string_view problem) const {
  std::error_code ignored;
  fs::remove(file, ignored);
  statistics_.discarded(label_, file, problem);
}

}  // namespace samovar::disk
