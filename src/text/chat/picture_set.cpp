#include "text/chat/picture_set.h"

#include <fmt/core.h>

#include "base/sha256.h"

namespace samovar {
namespace {

// A mark has no character that JSON escapes or a template trims.
constexpr std::string_view kMarkStart = "[picture:";

}  // namespace

std::string PictureSet::add(std::string bytes, std::string place) {
  std::string hash = sha256_of(bytes);
  std::string mark = fmt::format("{}{}]", kMarkStart, hash);
  files_.emplace(mark,
                 PictureFile{std::make_shared<const std::string>(std::move(bytes)), std::move(hash), std::move(place)});
  return mark;
}

std::vector<PictureSet::Mark> PictureSet::marks_in(std::string_view text) const {
  if (files_.empty()) return {};
  const size_t size = files_.begin()->first.size();  // of every mark
  std::vector<Mark> marks;
  for (size_t at = text.find(kMarkStart); at != std::string_view::npos; at = text.find(kMarkStart, at + 1)) {
    const auto found = files_.find(text.substr(at, size));
    if (found != files_.end()) marks.push_back({{at, at + size}, &found->second});
  }
  return marks;
}

}  // namespace samovar
