#include "plan/cache_type.h"

#include <string>

#include "base/error.h"

namespace samovar {

std::string_view name_of(CacheType type) {
  constexpr std::array<std::string_view, kCacheTypes.size()> kNames{"f32", "f16"};
  return kNames.at(static_cast<size_t>(type));
}

CacheType cache_type_named(std::string_view name) {
  std::string choices;
  for (const CacheType type : kCacheTypes) {
    if (name_of(type) == name) return type;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", name_of(type));
  }
  fail("There is no cache type '{}'. Use one of {}.", name, choices);
}

}  // namespace samovar
