#include "cache/disk/store.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/file_error.h"
#include "base/log.h"
#include "base/platform.h"

namespace samovar::disk {
namespace {

constexpr size_t kMaxReaders = 4;
constexpr size_t kMaxQueuedUses = 256;
constexpr const char* kNoMemory = "There is no memory for them.";
constexpr const char* kUnaudited = "The audit log cannot be written.";

// The cache only saves work, so a lack of memory is a miss or a dropped write, and fails no request.
template <class Task>
auto unless_out_of_memory(Statistics& statistics, Task task) {
  try {
    return task();
  } catch (const std::bad_alloc&) {
    statistics.warn("memory", "The disk cache is passed over for lack of memory.");
    return decltype(task())();
  }
}

void drop_if_out_of_memory(Statistics& statistics, const std::function<void()>& write) {
  try {
    write();
  } catch (const std::bad_alloc&) {
    statistics.dropped(1, kNoMemory);
  }
}

// A guard that calls `release` when its last copy is destroyed. A task that holds one frees its room in the queue even
// if it throws, or could not be queued at all.
template <class Release>
std::shared_ptr<void> queue_reservation(Release release) {
  return {nullptr, [release](void* /*nothing*/) { release(); }};
}

// Returns whether a write is unnecessary, because the entry or a longer page with the same start exists. If so, it
// records a use of that entry.
bool record_use_if_covered(const Namespace& space, const EntryKey& key, FileTime time) {
  if (space.record_use(key, time)) return true;
  if (key.group != Group::full || key.text.size() == kPageTokens) return false;
  const std::optional<EntryKey> closest = space.closest_to(key);
  return closest && common_length(closest->text, key.text) == key.text.size() && space.record_use(*closest, time);
}

}  // namespace

Store::Store(const StoreOptions& options, const Secret& secret, AuditLog& audit)
    : options_(options),
      statistics_(audit),
      folder_(options.folder, secret, statistics_),
      evictor_(folder_, options.limit, options.lifetime, statistics_),
      writer_(1, [this] { evictor_.sweep_if_due(); }),
      opener_(1),
      searchers_(2),
      readers_(std::min(usable_core_count(), kMaxReaders)) {
  if (folder_.count_other_keys() > 0) {
    log_warning("{} holds entries that were written with another cache key. They are neither used nor removed.",
                options.folder.string());
  }
}

// Logs why stored entries will not be hit. A new namespace is compared with the most similar of all others, and an
// existing one with the tenant's other namespaces for the same weights.
void Store::explain_misses(const Label& label, bool is_new) const {
  std::string fewest;
  for (const std::filesystem::path& path : folder_.namespace_paths()) {
    const std::optional<Label> other = folder_.valid_label(path);
    if (!other || (!is_new && (other->weights() != label.weights() || other->tenant.identity != label.tenant.identity)))
      continue;
    const std::string differences = describe_differences(*other, label);
    if (!differences.empty() && (fewest.empty() || differences.size() < fewest.size())) fewest = differences;
  }
  if (fewest.empty()) return;
  log_info("{} entries of the disk cache are misses for {} and tenant {}. The closest differ in {}.",
           is_new ? "All" : "Some", label.model, label.tenant.name, fewest);
}

std::shared_ptr<const Namespace> Store::namespace_for(const Label& label) {
  const auto [known, is_first] = namespaces_.try_emplace(label.identity());
  std::shared_ptr<const Namespace> space = known->second.lock();
  if (space && !space->is_cleared()) return space;
  if (std::error_code ignored; is_first)
    explain_misses(label, !std::filesystem::exists(folder_.path_for(label), ignored));
  space = folder_.open(label, options_.lifetime);
  if (!folder_.has_label(*space)) writer_.run([this, space] { folder_.write_label(*space); });
  known->second = space;
  return space;
}

bool Store::is_stalled() const {
  return std::ranges::any_of(std::array{&opener_, &searchers_, &readers_},
                             [](const Workers* workers) { return workers->longest_wait() > kPatience; });
}

SharedLease Store::lease_for(const Label& label, Lease::ValidityCheck is_valid) {
  if (!statistics_.can_audit()) return nullptr;
  try {
    std::future<std::shared_ptr<const Namespace>> space;
    if (!is_stalled()) space = opener_.run([this, label] { return namespace_for(label); });
    if (!space.valid() || space.wait_for(kPatience) != std::future_status::ready) fail("The disk does not answer.");
    return std::make_shared<Lease>(*this, space.get(), std::move(is_valid));
  } catch (const Error& error) {
    statistics_.warn("no namespace", fmt::format("Requests are served without the disk cache. {}", error.what()));
    return nullptr;
  }
}

std::shared_ptr<const Namespace> Store::existing_namespace(const Label& label) {
  try {
    return std::make_shared<const Namespace>(folder_.namespace_at(folder_.path_for(label)));
  } catch (const Error&) {
    return nullptr;
  }
}

std::future<SearchResult> Store::find(SharedLease lease, KeyedText text, const CacheShape& shape, InMemory in_memory) {
  return searchers_.run([this, lease = std::move(lease), text = std::move(text), shape, in_memory] {
    const uint64_t discarded = statistics_.counts().discarded;
    SearchResult found = unless_out_of_memory(statistics_, [&] {
      return statistics_.can_audit() ? find_text(lease->space(), text, shape, in_memory) : SearchResult{};
    });
    found.met_damage = statistics_.counts().discarded > discarded;
    return found;
  });
}

std::future<std::optional<EntryFile>> Store::read(SharedLease lease, EntryKey key, size_t content_size) {
  return readers_.run([this, lease = std::move(lease), key = std::move(key), content_size] {
    return unless_out_of_memory(statistics_, [&] {
      std::optional<EntryFile> entry_file = lease->space().read(key, content_size);
      if (entry_file) {
        lease->bytes_read_ += entry_file->size();
        lease->space().record_use(key, time_for(key, FileTime::clock::now()));
      }
      return entry_file;
    });
  });
}

bool Store::has_room(size_t content_size) const {
  const std::lock_guard lock(mutex_);
  return (queued_.empty() && queued_bytes_ < options_.queue_bytes) ||
         queued_bytes_ + EntryFile::size_for(content_size) <= options_.queue_bytes;
}

void Store::write_within_limits(const Namespace& space, const NewFile& file, const std::function<void()>& write) {
  if (!statistics_.can_audit()) throw Error(kUnaudited);
  evictor_.make_room(file.size, file.time);
  if (!statistics_.will_write(space.label(), file.kind, file.tokens, file.size)) throw Error(kUnaudited);
  try {
    write();
  } catch (const FileError& error) {
    if (error.cause() != EDQUOT) throw;
    evictor_.record_exceeded_quota();
    evictor_.make_room(file.size, file.time);
    write();
  }
}

// Returns whether the file was written.
bool Store::add_file(Lease& lease, const NewFile& file, const std::function<void()>& write) {
  const Namespace& space = lease.space();
  try {
    write_within_limits(space, file, write);
  } catch (const Error& error) {
    if (!space.is_cleared()) statistics_.dropped(1, error.what());
    return false;
  }
  evictor_.count(file.size, file.time);
  statistics_.written(file.size);
  lease.bytes_written_ += file.size;
  return true;
}

void Store::write_entry(const Write& write, EntryFile& entry_file) {
  const Namespace& space = write.lease->space();
  const FileTime time = time_for(write.key, write.time_of_use);
  if (space.is_cleared()) return;
  if (statistics_.can_audit() && !write.replaces && record_use_if_covered(space, write.key, time)) return;
  const PerGroup<const char*> kinds{"page", "window page", "states"};
  const NewFile file{kinds[write.key.group], write.key.text.size(), entry_file.size(), time};
  if (!add_file(*write.lease, file, [&] { space.write(write.key, entry_file, time); })) return;
  if (write.key.group != Group::full) return;
  for (const EntryKey& shorter : space.prefixes_of(write.key)) {
    if (shorter != write.key) space.erase(shorter);
  }
}

void Store::write(Write write, size_t content_size, const std::function<void(std::span<std::byte>)>& fill) {
  if (!write.lease->is_valid_())
    return statistics_.dropped(1, "The model's file has been overwritten since it was loaded.");
  const EntryKey& key = write.key;
  const size_t size = EntryFile::size_for(content_size, key.text);
  const std::pair<const Namespace*, std::string> name(
      &write.lease->space(), fmt::format("{}{}{}", index_of(key.group), view_of(key.before), bytes_of(key.text)));
  std::unique_lock lock(mutex_);
  if (queued_.contains(name)) return;
  lock.unlock();
  std::optional<EntryFile> entry_file =
      unless_out_of_memory(statistics_, [&] { return std::make_optional<EntryFile>(content_size, key.text); });
  if (!entry_file) return statistics_.dropped(1, kNoMemory);
  fill(entry_file->content());  // may throw
  lock.lock();
  const auto added = queued_.insert(name);
  if (!added.second) return;
  queued_bytes_ += size;
  lock.unlock();

  std::shared_ptr<void> reservation = queue_reservation([this, entry = added.first, size] {
    const std::lock_guard done(mutex_);
    queued_.erase(entry);
    queued_bytes_ -= size;
  });
  writer_.run([this, write = std::move(write), entry_file = std::move(*entry_file),
               reservation = std::move(reservation)]() mutable {
    drop_if_out_of_memory(statistics_, [&] { write_entry(write, entry_file); });
  });
}

void Store::write_note(SharedLease lease, Note note) {
  if (!has_room(note.text.size())) return statistics_.dropped(1, "The disk is too slow.");
  const NewFile file{"note", 0, EntryFile::size_for(note.text.size()), FileTime::clock::now()};
  {
    const std::lock_guard lock(mutex_);
    queued_bytes_ += file.size;
  }
  std::shared_ptr<void> reservation = queue_reservation([this, size = file.size] {
    const std::lock_guard done(mutex_);
    queued_bytes_ -= size;
  });
  writer_.run([this, lease = std::move(lease), note = std::move(note), file, reservation = std::move(reservation)] {
    const Namespace& space = lease->space();
    drop_if_out_of_memory(statistics_, [&] {
      if (!space.is_cleared() && !space.record_use(note, file.time))
        add_file(*lease, file, [&] { space.write(note, file.time); });
    });
  });
}

std::future<std::optional<Note>> Store::find_note(SharedLease lease, std::vector<std::string> keys) {
  return searchers_.run([lease = std::move(lease), keys = std::move(keys)]() -> std::optional<Note> {
    for (const std::string& key : keys) {
      if (std::optional<std::string> text = lease->space().read_note(key)) return Note{key, std::move(*text)};
    }
    return std::nullopt;
  });
}

std::future<std::vector<EntryKey>> Store::record_use(SharedLease lease, KeyedText text, const CacheShape& shape,
                                                     size_t snapshot_length, FileTime time_of_use) {
  if (queued_uses_ >= kMaxQueuedUses) return {};
  ++queued_uses_;
  std::shared_ptr<void> reservation = queue_reservation([this] { --queued_uses_; });
  return writer_.run([this, lease = std::move(lease), text = std::move(text), shape, snapshot_length, time_of_use,
                      reservation = std::move(reservation)] {
    if (lease->space().is_cleared()) return std::vector<EntryKey>();
    return unless_out_of_memory(
        statistics_, [&] { return record_use_of(lease->space(), text, shape, snapshot_length, time_of_use); });
  });
}

bool Store::await_writes(std::chrono::steady_clock::time_point deadline) {
  return writer_.run([] {}).wait_until(deadline) == std::future_status::ready;
}

StoreStatus Store::status() const {
  const Counts counts = statistics_.counts();
  const std::lock_guard lock(mutex_);
  return {counts, evictor_.stored_bytes(), evictor_.limit(), queued_bytes_};
}

}  // namespace samovar::disk
