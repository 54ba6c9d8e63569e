#include "engine/media/media_input.h"

#include <fmt/format.h>

#include "base/sha256.h"
#include "cache/media_keys.h"

namespace samovar {

// The keys that identify a span are words of a hash. The others repeat one word, since a match never reaches them by
// chance.
void append_media_keys(const MediaInput& input, size_t first_row, size_t count, std::vector<TokenId>& prompt) {
  constexpr size_t kWordDigits = 8;
  const std::string hash = sha256_of(fmt::format("{} {}", input.digest, first_row));
  const size_t identifying = std::min(count, kIdentifyingKeys);
  for (size_t i = 0; i < count; ++i) {
    const std::string word = hash.substr(std::min(i, kIdentifyingKeys) * kWordDigits, kWordDigits);
    prompt.push_back(media_key(static_cast<uint32_t>(std::stoul(word, nullptr, 16)), i + 1 >= identifying));
  }
}

}  // namespace samovar
