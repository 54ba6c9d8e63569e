#include "hub/model_name.h"

#include <algorithm>

#include "base/error.h"

namespace samovar::hub {
namespace {

constexpr size_t kLongestPart = 96;

// The cache joins the parts with "--", so a part may neither contain that nor start or end with a dash.
bool is_part(std::string_view part) {
  const auto is_inner = [](char c) { return c == '-' || c == '.'; };
  const auto is_allowed = [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || is_inner(c);
  };
  return !part.empty() && part.size() <= kLongestPart && std::ranges::all_of(part, is_allowed) &&
         !is_inner(part.front()) && !is_inner(part.back()) && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

}  // namespace

bool is_repository_name(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_part(text.substr(0, slash)) && is_part(text.substr(slash + 1));
}

ModelName ModelName::parse(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  if (!is_repository_name(repository) || colon == text.size() - 1) {
    fail("'{}' is not a Hugging Face model's name. Write owner/repository or owner/repository:quant.", text);
  }
  return {std::string(repository), colon == std::string_view::npos ? "" : std::string(text.substr(colon + 1))};
}

}  // namespace samovar::hub
