#include "server/api_keys.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/strings.h"
#include "base/text_file.h"

namespace samovar::server {
namespace {

// Whether the word is as in an .env file: API_KEY=sk-3f9a1c. A base64 key has = only at its end, so it does not match.
bool is_assignment(std::string_view word) {
  const size_t sign = word.find('=');
  return sign != std::string_view::npos && word.find_first_not_of('=', sign) != std::string_view::npos;
}

// What people write above or before a key: "API key", "Bearer", "token:".
bool is_label(std::string_view word) {
  constexpr std::array kLabels{"api", "apikey", "apikeys", "bearer", "key", "keys", "token", "tokens"};
  std::string letters = lower_cased(word);
  std::erase_if(letters, [](unsigned char c) { return std::ispunct(c) != 0; });
  return word.ends_with(':') || std::ranges::count(kLabels, letters) > 0;
}

// A list's "-" or "1.", or a line of dashes.
bool is_list_marker(std::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of("0123456789"), word.size()));
  return !word.empty() && std::ranges::all_of(word, [](unsigned char c) { return std::ispunct(c) != 0; });
}

// Only the fourth word marks an operator, since a name or a tenant may be "operator" too.
bool marks_operator(const std::vector<std::string>& words) { return words.size() > 3 && words[3] == "operator"; }

// Detects lines in the syntax of other kinds of file. Taken literally, they would lock out the real keys, or make a
// word such as "export" a valid key. Returns a description of the mistake, or null if there is none.
const char* mistake_in(const std::vector<std::string>& words) {
  const std::string& key = words.front();
  const std::string second = words.size() > 1 ? words[1] : "";
  const auto is_quote = [](char c) { return c == '"' || c == '\''; };
  if (contains(key, ",")) return "has a comma in its key";
  if ((is_quote(key.front()) && is_quote(key.back())) || key.starts_with("[\"") || key.starts_with("{\""))
    return "has quotation marks around its key";
  if (is_assignment(key) || contains(second, "=")) return "sets a variable";
  if (is_label(key)) return "begins with a label, or is a heading without a # before it";
  if (is_list_marker(key)) return "begins with punctuation or a list's number in place of a key";
  if (std::ranges::any_of(key, [](unsigned char c) { return c < ' '; })) return "has a control character in its key";
  const size_t max_words = marks_operator(words) ? 4 : 3;
  return words.size() > max_words ? "has more words than 'key name tenant', and the rest is not 'operator'" : nullptr;
}

// A semicolon or a non-ASCII character may belong to a key, but more often comes from a spreadsheet or a web page.
bool has_doubtful_character(std::string_view key) {
  return std::ranges::any_of(key, [](unsigned char c) { return c == ';' || c > '~'; });
}

// A short word of letters may be meant as a key, or may be a label that is_label() does not know.
bool is_plain_word(std::string_view key) {
  constexpr size_t kLongestWord = 15;
  return key.size() <= kLongestWord && std::ranges::all_of(key, [](unsigned char c) { return std::isalpha(c) != 0; });
}

}  // namespace

ApiKeys::ApiKeys(std::vector<std::string> keys, std::vector<std::string> operator_keys,
                 std::optional<std::filesystem::path> file)
    : fixed_keys_(std::move(keys)), operator_keys_(std::move(operator_keys)), file_(std::move(file)) {
  reload();
}

ApiKeys::Entry ApiKeys::make_entry(std::string_view key, std::string name, const std::string& tenant,
                                   bool is_operator) {
  std::string digest = sha256_of(key);
  const std::string identity = tenant.empty() ? "key " + digest : "tenant " + tenant;
  const TenantId id = tenants_.emplace(identity, id_at<TenantId>(tenants_.size() + 1)).first->second;
  disk::Tenant on_disk{identity, tenant.empty() ? name : tenant};
  return {std::move(digest), {std::move(name), id, std::move(on_disk), is_operator}};
}

void ApiKeys::read_file(const std::filesystem::path& file, std::vector<Entry>& entries) {
  std::istringstream lines(read_plain_text(file));
  size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::vector<std::string> words;
    std::istringstream stream(line);
    for (std::string word; stream >> word && !word.starts_with('#');) words.push_back(word);
    if (words.empty()) continue;
    if (const char* mistake = mistake_in(words)) {
      fail("{}, line {}, {}. Write each key bare on a line of its own, with spaces before its name and tenant.",
           file.string(), number, mistake);
    }
    if (has_doubtful_character(words.front())) {
      log_warning("{}, line {}, has a semicolon or a character beyond ASCII, which counts as part of its key.",
                  file.string(), number);
    }
    if (is_plain_word(words.front()))
      log_warning("{}, line {}, begins with a plain word. That is its key, and easy to guess.", file.string(), number);
    words.resize(4);
    Entry entry = make_entry(words[0], words[1].empty() ? fmt::format("line {}", number) : words[1], words[2],
                             marks_operator(words));
    const auto twin = std::ranges::find(entries, entry.digest, &Entry::digest);
    if (twin != entries.end() && twin->caller.tenant != entry.caller.tenant) {
      fail("{}, line {}, gives a key to a second tenant. Keep one of the two.", file.string(), number);
    }
    entries.push_back(std::move(entry));
  }
}

void ApiKeys::reload() {
  std::vector<Entry> entries;
  const bool has_one_key = fixed_keys_.size() == 1 && operator_keys_.empty() && !file_;
  for (const std::string& key : fixed_keys_)
    entries.push_back(make_entry(key, fmt::format("key {}", entries.size() + 1), "", has_one_key));
  for (const std::string& key : operator_keys_)
    entries.push_back(make_entry(key, fmt::format("key {}", entries.size() + 1), "", true));
  if (file_) read_file(*file_, entries);
  const std::lock_guard lock(mutex_);
  entries_ = std::move(entries);
}

bool ApiKeys::has_several_tenants() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return entry.caller.tenant != entries_.front().caller.tenant; });
}

std::optional<Caller> ApiKeys::find(std::string_view key) const {
  const std::string digest = sha256_of(key);
  const std::lock_guard lock(mutex_);
  const Entry* found = nullptr;
  bool is_operator = false;  // true if any entry for this key says so
  for (const Entry& entry : entries_) {
    const bool matches = CRYPTO_memcmp(entry.digest.data(), digest.data(), digest.size()) == 0;
    found = matches ? &entry : found;
    is_operator |= matches && entry.caller.is_operator;
  }
  if (found == nullptr) return {};
  Caller caller = found->caller;
  caller.is_operator = is_operator;
  return caller;
}

}  // namespace samovar::server
