#include "engine/media/stored_rows.h"

#include <fmt/format.h>

#include <cstring>

namespace samovar {
namespace {

constexpr size_t kFloatsPerNote = disk::kMaxNoteBytes / 2 / sizeof(float);

// This is stored data.
std::string note_key(const std::string& name, size_t first) { return fmt::format("media rows {} {}", name, first); }

}  // namespace

std::vector<float> read_stored_rows(const disk::SharedLease& lease, const std::string& name, size_t count) {
  std::vector<float> rows;
  for (size_t first = 0; first < count; first += kFloatsPerNote) {
    if (lease->store().is_stalled()) return {};
    auto search = lease->store().find_note(lease, {note_key(name, first)});
    if (search.wait_for(disk::kPatience) != std::future_status::ready) return {};
    const std::optional<disk::Note> note = search.get();
    if (!note || note->text.size() != std::min(kFloatsPerNote, count - first) * sizeof(float)) return {};
    rows.resize(count);
    std::memcpy(&rows[first], note->text.data(), note->text.size());
  }
  return rows;
}

void store_rows(const disk::SharedLease& lease, const std::string& name, std::span<const float> rows) {
  disk::Store& store = lease->store();
  const auto deadline = std::chrono::steady_clock::now() + disk::kPatience;
  for (size_t first = 0; first < rows.size(); first += kFloatsPerNote) {
    const auto bytes = std::as_bytes(rows.subspan(first, std::min(kFloatsPerNote, rows.size() - first)));
    if (!store.has_room(bytes.size())) store.await_writes(deadline);
    store.write_note(lease, {note_key(name, first), {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
  }
}

}  // namespace samovar
