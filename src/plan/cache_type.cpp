#include "plan/cache_type.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace samovar {

std::string_view name_of(CacheType type) {
  constexpr std::array<std::string_view, kCacheTypes.size()> kNames{"f32",  "f16",  "bf16", "f8_e4m3",
                                                                    "q8_0", "q5_0", "q4_0"};
  return kNames.at(static_cast<size_t>(type));
}

CacheType cache_type_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, CacheType>, 3> kNearest{
      {{"q5_1", CacheType::q5_0}, {"q4_1", CacheType::q4_0}, {"iq4_nl", CacheType::q4_0}}};
  for (const auto& [other, type] : kNearest) {
    if (other != name) continue;
    log_warning("samovar has no {} cache, and uses the nearest type, {}.", name, name_of(type));
    return type;
  }
  std::string choices;
  for (const CacheType type : kCacheTypes) {
    if (name_of(type) == name) return type;
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", name_of(type));
  }
  fail("There is no cache type '{}'. Use one of {}.", name, choices);
}

}  // namespace samovar
