#include "api/notices.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <mutex>

#include "base/log.h"
#include "base/strings.h"
#include "service/served_model.h"

namespace samovar {
namespace {

constexpr size_t kLongestIdentifier = 100;
constexpr size_t kLongestNameList = 1000;  // proxies refuse responses with more than 4 KiB of headers
constexpr size_t kMaxLoggedNames = 1000;

struct NoticeWords {
  std::string_view header;
  std::string_view in_log;
};

constexpr std::array kNoticeWords{
    NoticeWords{"Samovar-Unknown-Fields", "is an unknown field, and is left out"},
    NoticeWords{"Samovar-Left-Out", "is not supported, and is left out"},
    NoticeWords{"Samovar-Loosened-Keywords", "cannot be enforced in a schema, and is loosened"},
    NoticeWords{"Samovar-Kept", "is kept from an earlier turn, so that the cache is reused"}};

}  // namespace

std::string as_identifier(std::string_view name) {
  std::string identifier(name.substr(0, kLongestIdentifier));
  for (char& letter : identifier) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && !contains("_.-[]=$*", {&letter, 1})) letter = '?';
  }
  return identifier.empty() ? "?" : identifier;
}

void Notices::add(Kind kind, std::string_view name) {
  Names& names = names_[static_cast<size_t>(kind)];
  const std::string identifier = as_identifier(name);
  if (names.listed.contains(identifier)) return;
  if (names.bytes + identifier.size() > kLongestNameList) {
    names.has_more = true;
    return;
  }
  names.bytes += identifier.size() + 2;
  names.listed.insert(identifier);
}

void Notices::add(const Adjustments& adjustments) {
  for (const std::string_view name : adjustments.kept) add(Kind::kept, name);
  for (const std::string& keyword : adjustments.loosened_keywords) add(Kind::loosened_keyword, keyword);
  if (adjustments.dropped_messages > 0)
    add(Kind::left_out, fmt::format("oldest_messages={}", adjustments.dropped_messages));
}

std::vector<std::pair<std::string_view, std::string>> Notices::headers() const {
  std::vector<std::pair<std::string_view, std::string>> headers;
  for (size_t kind = 0; kind < kKinds; ++kind) {
    const Names& names = names_[kind];
    if (names.listed.empty()) continue;
    headers.emplace_back(kNoticeWords.at(kind).header,
                         fmt::format("{}{}", fmt::join(names.listed, ", "), names.has_more ? ", ..." : ""));
  }
  return headers;
}

void Notices::log_new_names() const {
  static std::mutex mutex;
  static std::set<std::string> logged;
  const std::lock_guard lock(mutex);
  for (size_t kind = 0; kind < kKinds; ++kind) {
    for (const std::string& name : names_[kind].listed) {
      const std::string line = fmt::format("'{}' {}.", name, kNoticeWords.at(kind).in_log);
      if (logged.size() < kMaxLoggedNames && logged.insert(line).second) log_line(LogLevel::info, line);
    }
  }
}

}  // namespace samovar
