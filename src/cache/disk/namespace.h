// A namespace of the disk cache: the entries of one tenant under one set of conditions, as a folder with one file for
// each entry. A file appears atomically and its content never changes, so threads and processes share a namespace
// without locks. A file's modification time records its last use.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/private_files.h"
#include "base/sizes.h"
#include "cache/disk/entry_file.h"
#include "cache/disk/sibling_index.h"
#include "cache/disk/statistics.h"

namespace samovar::disk {

using FileTime = std::filesystem::file_time_type;
using Lifetime = std::optional<std::chrono::seconds>;

// A small key-value record that is stored among the entries, and is encrypted, evicted and cleared like them.
struct Note {
  std::string key;
  std::string text;
};
constexpr size_t kMaxNoteBytes = 4 * kMiB;

class Namespace {
 public:
  // Throws unless the folder exists. Entries that were not used within the lifetime count as absent.
  Namespace(const std::filesystem::path& folder, const Secret& secret, Label label, Lifetime lifetime,
            Statistics& statistics, SiblingIndex& index);

  const Label& label() const { return label_; }

  // Whether the folder has been removed. This object then accepts no more entries, even if the folder is created again.
  bool is_cleared() const { return !open_folder_.is_in_place(); }

  bool has(const EntryKey& key) const { return is_fresh(path_of(key)); }

  // Updates the entry's time of last use. Returns whether the entry exists.
  bool record_use(const EntryKey& key, FileTime time) const;

  // Queries among the key's siblings (see entry_names.h). closest_to() finds the longest common prefix with the key.
  // prefixes_of() finds the key's prefixes, longest first and including itself. siblings_of() lists up to `most`.
  std::optional<EntryKey> closest_to(const EntryKey& key) const;
  std::vector<EntryKey> prefixes_of(const EntryKey& key) const;
  std::vector<EntryKey> siblings_of(const EntryKey& key, size_t most) const;

  // Nothing if the entry is gone or cannot be read. It is discarded only if its bytes show damage.
  std::optional<EntryFile> read(const EntryKey& key, size_t content_size) const;

  // Encrypts `entry_file` in place and writes it. Throws on failure, and may then be retried with the same arguments.
  void write(const EntryKey& key, EntryFile& entry_file, FileTime time_of_use) const;
  void erase(const EntryKey& key) const;

  // Like read(), record_use() and write(), for a note. record_use() succeeds only if the stored text is the same.
  std::optional<std::string> read_note(std::string_view key) const;
  bool record_use(const Note& note, FileTime time) const;
  void write(const Note& note, FileTime time_of_use) const;

  // Verifies a whole file of this namespace. Returns what is wrong with it, or an empty string.
  std::string problem_of(const std::filesystem::path& file) const;
  void discard(const std::filesystem::path& file, std::string_view problem) const;

 private:
  std::filesystem::path path_of(const EntryKey& key) const;
  std::filesystem::path path_of_note(std::string_view key) const;
  bool touch(const std::filesystem::path& file, FileTime time) const;
  void write_file(const std::filesystem::path& file, EntryFile& entry_file, FileTime time_of_use) const;
  bool is_fresh(const std::filesystem::path& file) const;
  std::optional<EntryKey> read_key(const std::filesystem::path& file, const EntryKey& sibling) const;
  std::optional<std::string> read_start(const std::filesystem::path& file, size_t most) const;
  std::optional<EntryFile> open_or_discard(std::string bytes, const std::filesystem::path& file) const;

  std::filesystem::path folder_;
  OpenFile open_folder_;
  Secret naming_;
  Secret sealing_;
  Label label_;
  Lifetime lifetime_;
  Statistics& statistics_;
  SiblingIndex& index_;
};

}  // namespace samovar::disk
