#include "cache/disk/store.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/file_error.h"
#include "base/log.h"
#include "base/platform.h"

namespace samovar::disk {
namespace {

constexpr size_t kMostReaders = 4;
constexpr size_t kMostQueuedUses = 256;
constexpr const char* kNoMemory = "There is no memory for them.";
constexpr const char* kUnaudited = "The audit log cannot be written.";

// The cache only saves work, so a lack of memory is a miss or a dropped write, and fails no request.
template <class Task>
auto unless_out_of_memory(Ledger& ledger, Task task) {
  try {
    return task();
  } catch (const std::bad_alloc&) {
    ledger.warn("memory", "The disk cache is passed over for lack of memory.");
    return decltype(task())();
  }
}

void drop_if_out_of_memory(Ledger& ledger, const std::function<void()>& write) {
  try {
    write();
  } catch (const std::bad_alloc&) {
    ledger.dropped(1, kNoMemory);
  }
}

// Calls `release` when its last copy ends. A task that holds one gives back its place in the queue even if it throws,
// or could not be queued at all.
template <class Release>
std::shared_ptr<void> place_in_queue(Release release) {
  return {nullptr, [release](void* /*nothing*/) { release(); }};
}

// A page that says the same and more makes a shorter one needless.
bool note_use_of_cover(const Shelf& shelf, const EntryKey& key, FileTime time) {
  if (shelf.note_use(key, time)) return true;
  if (key.group != Group::full || key.tokens.size() == kPageTokens) return false;
  const std::optional<EntryKey> closest = shelf.closest_to(key);
  return closest && common_length(closest->tokens, key.tokens) == key.tokens.size() && shelf.note_use(*closest, time);
}

}  // namespace

Store::Store(const StoreOptions& options, const Secret& secret, AuditLog& audit)
    : options_(options),
      ledger_(audit),
      folder_(options.folder, secret, ledger_),
      sweeper_(folder_, options.limit, options.lifetime, ledger_),
      writer_(1, [this] { sweeper_.sweep_if_due(); }),
      opener_(1),
      finders_(2),
      readers_(std::min(usable_core_count(), kMostReaders)) {
  if (folder_.count_other_keys() > 0) {
    log_warning("{} holds entries that were written with another cache key. They are neither used nor removed.",
                options.folder.string());
  }
}

// A new shelf is compared with the likest of all others, and an old one with the tenant's others of the same weights.
void Store::explain_misses(const Label& label, bool is_new) const {
  std::string fewest;
  for (const std::filesystem::path& path : folder_.shelf_paths()) {
    const std::optional<Label> other = folder_.sound_label(path);
    if (!other || (!is_new && (other->weights() != label.weights() || other->tenant.identity != label.tenant.identity)))
      continue;
    const std::string differences = describe_differences(*other, label);
    if (!differences.empty() && (fewest.empty() || differences.size() < fewest.size())) fewest = differences;
  }
  if (fewest.empty()) return;
  log_info("{} entries of the disk cache are misses for {} and tenant {}. The closest differ in {}.",
           is_new ? "All" : "Some", label.model, label.tenant.name, fewest);
}

std::shared_ptr<const Shelf> Store::shelf_for(const Label& label) {
  const auto [place, is_first] = shelves_.try_emplace(label.identity());
  std::shared_ptr<const Shelf> shelf = place->second.lock();
  if (shelf && !shelf->is_cleared()) return shelf;
  if (std::error_code ignored; is_first)
    explain_misses(label, !std::filesystem::exists(folder_.path_for(label), ignored));
  shelf = folder_.open(label, options_.lifetime);
  if (!folder_.has_label(*shelf)) writer_.run([this, shelf] { folder_.write_label(*shelf); });
  place->second = shelf;
  return shelf;
}

bool Store::is_stalled() const {
  return std::ranges::any_of(std::array{&opener_, &finders_, &readers_},
                             [](const Workers* workers) { return workers->longest_wait() > kPatience; });
}

SharedPass Store::pass_for(const Label& label, Pass::Voucher vouches) {
  if (!ledger_.is_open()) return nullptr;
  try {
    std::future<std::shared_ptr<const Shelf>> shelf;
    if (!is_stalled()) shelf = opener_.run([this, label] { return shelf_for(label); });
    if (!shelf.valid() || shelf.wait_for(kPatience) != std::future_status::ready) fail("The disk does not answer.");
    return std::make_shared<Pass>(*this, shelf.get(), std::move(vouches));
  } catch (const Error& error) {
    ledger_.warn("no shelf", fmt::format("Requests are served without the disk cache. {}", error.what()));
    return nullptr;
  }
}

std::shared_ptr<const Shelf> Store::existing_shelf(const Label& label) {
  try {
    return std::make_shared<const Shelf>(folder_.shelf_at(folder_.path_for(label)));
  } catch (const Error&) {
    return nullptr;
  }
}

std::future<Finding> Store::find(SharedPass pass, KeyedText text, const CacheShape& shape, Known in_memory) {
  return finders_.run([this, pass = std::move(pass), text = std::move(text), shape, in_memory] {
    const uint64_t discarded = ledger_.counts().discarded;
    Finding finding = unless_out_of_memory(
        ledger_, [&] { return ledger_.is_open() ? find_text(pass->shelf(), text, shape, in_memory) : Finding{}; });
    finding.met_damage = ledger_.counts().discarded > discarded;
    return finding;
  });
}

std::future<std::optional<Parcel>> Store::read(SharedPass pass, EntryKey key, size_t content_size) {
  return readers_.run([this, pass = std::move(pass), key = std::move(key), content_size] {
    return unless_out_of_memory(ledger_, [&] {
      std::optional<Parcel> parcel = pass->shelf().read(key, content_size);
      if (parcel) {
        pass->bytes_read_ += parcel->size();
        pass->shelf().note_use(key, time_for(key, FileTime::clock::now()));
      }
      return parcel;
    });
  });
}

bool Store::has_room(size_t content_size) const {
  const std::lock_guard lock(mutex_);
  return (queued_.empty() && queued_bytes_ < options_.queue_bytes) ||
         queued_bytes_ + Parcel::size_for(content_size) <= options_.queue_bytes;
}

void Store::write_within_limits(const Shelf& shelf, const NewFile& file, const std::function<void()>& write) {
  if (!ledger_.is_open()) throw Error(kUnaudited);
  sweeper_.make_room(file.size, file.time);
  if (!ledger_.will_write(shelf.label(), file.kind, file.tokens, file.size)) throw Error(kUnaudited);
  try {
    write();
  } catch (const FileError& error) {
    if (error.cause() != EDQUOT) throw;
    sweeper_.note_exceeded_quota();
    sweeper_.make_room(file.size, file.time);
    write();
  }
}

// Returns whether it has been written.
bool Store::add_file(Pass& pass, const NewFile& file, const std::function<void()>& write) {
  const Shelf& shelf = pass.shelf();
  try {
    write_within_limits(shelf, file, write);
  } catch (const Error& error) {
    if (!shelf.is_cleared()) ledger_.dropped(1, error.what());
    return false;
  }
  sweeper_.count(file.size, file.time);
  ledger_.written(file.size);
  pass.bytes_written_ += file.size;
  return true;
}

void Store::put_on_shelf(const Write& write, Parcel& parcel) {
  const Shelf& shelf = write.pass->shelf();
  const FileTime time = time_for(write.key, write.time_of_use);
  if (shelf.is_cleared()) return;
  if (ledger_.is_open() && !write.replaces && note_use_of_cover(shelf, write.key, time)) return;
  const PerGroup<const char*> kinds{"page", "window page", "states"};
  const NewFile file{kinds[write.key.group], write.key.tokens.size(), parcel.size(), time};
  if (!add_file(*write.pass, file, [&] { shelf.write(write.key, parcel, time); })) return;
  if (write.key.group != Group::full) return;
  for (const EntryKey& shorter : shelf.prefixes_of(write.key)) {
    if (shorter != write.key) shelf.erase(shorter);
  }
}

void Store::write(Write write, size_t content_size, const std::function<void(std::span<std::byte>)>& fill) {
  if (!write.pass->vouches_()) return ledger_.dropped(1, "The model's file has been overwritten since it was loaded.");
  const EntryKey& key = write.key;
  const size_t size = Parcel::size_for(content_size);
  const std::pair<const Shelf*, std::string> name(
      &write.pass->shelf(), fmt::format("{}{}{}", index_of(key.group), view_of(key.before), bytes_of(key.tokens)));
  std::unique_lock lock(mutex_);
  if (queued_.contains(name)) return;
  lock.unlock();
  std::optional<Parcel> parcel =
      unless_out_of_memory(ledger_, [&] { return std::make_optional<Parcel>(content_size); });
  if (!parcel) return ledger_.dropped(1, kNoMemory);
  fill(parcel->content());  // may throw
  lock.lock();
  const auto added = queued_.insert(name);
  if (!added.second) return;
  queued_bytes_ += size;
  lock.unlock();

  std::shared_ptr<void> place = place_in_queue([this, entry = added.first, size] {
    const std::lock_guard done(mutex_);
    queued_.erase(entry);
    queued_bytes_ -= size;
  });
  writer_.run([this, write = std::move(write), parcel = std::move(*parcel), place = std::move(place)]() mutable {
    drop_if_out_of_memory(ledger_, [&] { put_on_shelf(write, parcel); });
  });
}

void Store::write_note(SharedPass pass, Note note) {
  if (!has_room(note.text.size())) return ledger_.dropped(1, "The disk is too slow.");
  const NewFile file{"note", 0, Parcel::size_for(note.text.size()), FileTime::clock::now()};
  {
    const std::lock_guard lock(mutex_);
    queued_bytes_ += file.size;
  }
  std::shared_ptr<void> place = place_in_queue([this, size = file.size] {
    const std::lock_guard done(mutex_);
    queued_bytes_ -= size;
  });
  writer_.run([this, pass = std::move(pass), note = std::move(note), file, place = std::move(place)] {
    const Shelf& shelf = pass->shelf();
    drop_if_out_of_memory(ledger_, [&] {
      if (!shelf.is_cleared() && !shelf.note_use(note, file.time))
        add_file(*pass, file, [&] { shelf.write(note, file.time); });
    });
  });
}

std::future<std::optional<Note>> Store::find_note(SharedPass pass, std::vector<std::string> keys) {
  return finders_.run([pass = std::move(pass), keys = std::move(keys)]() -> std::optional<Note> {
    for (const std::string& key : keys) {
      if (std::optional<std::string> text = pass->shelf().read_note(key)) return Note{key, std::move(*text)};
    }
    return std::nullopt;
  });
}

std::future<std::vector<EntryKey>> Store::note_use(SharedPass pass, KeyedText text, const CacheShape& shape,
                                                   size_t carry_length, FileTime time_of_use) {
  if (queued_uses_ >= kMostQueuedUses) return {};
  ++queued_uses_;
  std::shared_ptr<void> place = place_in_queue([this] { --queued_uses_; });
  return writer_.run([this, pass = std::move(pass), text = std::move(text), shape, carry_length, time_of_use,
                      place = std::move(place)] {
    if (pass->shelf().is_cleared()) return std::vector<EntryKey>();
    return unless_out_of_memory(ledger_,
                                [&] { return note_use_of(pass->shelf(), text, shape, carry_length, time_of_use); });
  });
}

bool Store::await_writes(std::chrono::steady_clock::time_point deadline) {
  return writer_.run([] {}).wait_until(deadline) == std::future_status::ready;
}

StoreStatus Store::status() const {
  const Counts counts = ledger_.counts();
  const std::lock_guard lock(mutex_);
  return {counts, sweeper_.stored_bytes(), sweeper_.limit(), queued_bytes_};
}

}  // namespace samovar::disk
