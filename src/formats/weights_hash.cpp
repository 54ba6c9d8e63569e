#include "formats/weights_hash.h"

#include "base/log.h"
#include "base/private_files.h"
#include "base/progress.h"
#include "base/sha256.h"
#include "base/sizes.h"

namespace samovar {
namespace {

constexpr size_t kHashDigits = 64;

// Whether the file's ctime is older than one tick of the file system's clock. Until then, a second write could leave
// the stamp unchanged, so the hash must not be cached.
bool has_settled(const FileStamp& stamp) {
  using namespace std::chrono_literals;
  const std::chrono::nanoseconds tick = stamp.changed_at % 1s == 0s ? 2s : 20ms;
  return stamp.changed_at != 0s && stamp.changed_at + tick < std::chrono::system_clock::now().time_since_epoch();
}

// The content of a cached hash's file: the hash, and a checksum over the hash and the file's stamp.
std::string cache_record_of(const FileStamp& stamp, const std::string& hash) {
  return fmt::format("{} {}\n", hash, sha256_of(fmt::format("{} {} {}", hash, stamp.size, stamp.changed_at.count())));
}

std::string hash_of(const MappedFile& file) {
  const FileStamp& stamp = file.stamp();
  const bool may_cache = has_settled(stamp);
  std::string hash;
  try {
    const std::filesystem::path path = user_cache_folder() / "hashes" / fmt::format("{}-{}", stamp.device, stamp.inode);
    const std::string record = read_file_start(path, kKiB).value_or("");
    if (record == cache_record_of(stamp, record.substr(0, kHashDigits))) return record.substr(0, kHashDigits);
    hash = file_sha256(file);
    make_private_folders(path.parent_path());
    if (may_cache) write_private_file(path, cache_record_of(stamp, hash));
  } catch (const Error& error) {
    log_warning("The weights will be hashed again at each start. {}", error.what());
  }
  return hash.empty() ? file_sha256(file) : hash;
}

}  // namespace

std::string file_sha256(const MappedFile& file) {
  Hasher hasher = Hasher::sha256();
  Progress progress("Hashing the weights", file.bytes().size(), Progress::Unit::bytes);
  hasher.add_file(file, progress);
  return hasher.hex_digest();
}

std::string weights_sha256(const Checkpoint& checkpoint) {
  std::string lines;
  for (const auto& file : checkpoint.files()) lines += hash_of(*file) + '\n';
  checkpoint.require_unchanged();
  return checkpoint.files().size() == 1 ? lines.substr(0, kHashDigits) : sha256_of(lines);
}

}  // namespace samovar
