#include "service/note_cache.h"

#include <algorithm>

namespace samovar {

void NoteCache::put(const Request& request, const disk::Note& note) {
  if (note.text.size() > disk::kMaxNoteBytes) return;
  if (request.disk_lease) request.disk_lease->store().write_note(request.disk_lease, note);
  const std::lock_guard lock(mutex_);
  in_memory_.put(request.owner.tenant, note.key, note.text);
}

std::optional<disk::Note> NoteCache::find_in_memory(TenantId tenant, std::span<const std::string> keys) {
  const std::lock_guard lock(mutex_);
  for (const std::string& key : keys) {
    if (std::optional<std::string> text = in_memory_.find(tenant, key)) return disk::Note{key, std::move(*text)};
  }
  return std::nullopt;
}

std::optional<disk::Note> NoteCache::find(const Request& request, std::span<const std::string> keys) {
  std::optional<disk::Note> in_memory = find_in_memory(request.owner.tenant, keys);
  const auto end = in_memory ? std::ranges::find(keys, in_memory->key) : keys.end();
  if (!request.disk_lease || end == keys.begin()) return in_memory;
  auto search = request.disk_lease->store().find_note(request.disk_lease, {keys.begin(), end});
  if (search.wait_for(disk::kPatience) != std::future_status::ready) return in_memory;
  std::optional<disk::Note> on_disk = search.get();
  return on_disk ? on_disk : in_memory;
}

}  // namespace samovar
