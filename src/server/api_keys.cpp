#include "server/api_keys.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text_file.h"

namespace samovar::server {

ApiKeys::ApiKeys(std::vector<std::string> keys, std::optional<std::filesystem::path> file)
    : fixed_keys_(std::move(keys)), file_(std::move(file)) {
  reload();
}

ApiKeys::Entry ApiKeys::make_entry(std::string_view key, std::string name, const std::string& tenant) {
  std::string digest = sha256_of(key);
  const std::string identity = tenant.empty() ? "key " + digest : "tenant " + tenant;
  const TenantId id = tenants_.emplace(identity, id_at<TenantId>(tenants_.size() + 1)).first->second;
  disk::Tenant on_disk{identity, tenant.empty() ? name : tenant};
  return {std::move(digest), {std::move(name), id, std::move(on_disk)}};
}

void ApiKeys::read_file(const std::filesystem::path& file, std::vector<Entry>& entries) {
  std::string text = read_text_file(file);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::vector<std::string> words;
    std::istringstream stream(line);
    for (std::string word; stream >> word && !word.starts_with('#');) words.push_back(word);
    if (words.empty()) continue;
    if (words.size() > 3) fail("{}, line {}, has more words than 'key name tenant'.", file.string(), number);
    words.resize(3);
    Entry entry = make_entry(words[0], words[1].empty() ? fmt::format("line {}", number) : words[1], words[2]);
    const auto twin = std::ranges::find(entries, entry.digest, &Entry::digest);
    if (twin != entries.end() && twin->caller.tenant != entry.caller.tenant) {
      fail("{}, line {}, gives a key to a second tenant. Keep one of the two.", file.string(), number);
    }
    entries.push_back(std::move(entry));
  }
}

void ApiKeys::reload() {
  std::vector<Entry> entries;
  for (const std::string& key : fixed_keys_)
    entries.push_back(make_entry(key, fmt::format("key {}", entries.size() + 1), ""));
  if (file_) read_file(*file_, entries);
  const std::lock_guard lock(mutex_);
  entries_ = std::move(entries);
}

std::optional<Caller> ApiKeys::find(std::string_view key) const {
  const std::string digest = sha256_of(key);
  const std::lock_guard lock(mutex_);
  const Entry* found = nullptr;
  for (const Entry& entry : entries_) {
    found = CRYPTO_memcmp(entry.digest.data(), digest.data(), digest.size()) == 0 ? &entry : found;
  }
  return found == nullptr ? std::nullopt : std::optional(found->caller);
}

}  // namespace samovar::server
