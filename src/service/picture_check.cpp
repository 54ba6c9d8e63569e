#include "service/picture_check.h"

#include "base/heap.h"
#include "media/picture_file.h"
#include "service/picture_prompt.h"

namespace samovar {

void PictureCheck::require_decodable(std::span<const PromptPicture> pictures, CacheOwner owner) {
  for (const PromptPicture& picture : pictures) {
    const std::string key = fmt::format("{} {}", owner.salt, picture.input.digest);
    if (is_known(owner.tenant, key)) continue;
    try {
      check_picture(*picture.input.file);
    } catch (const Error& error) {
      refuse_picture(picture.place, error);
    }
    remember(owner.tenant, key);
  }
}

// In these two, the heap's limit is suspended because the cache outlives the request.
bool PictureCheck::is_known(TenantId tenant, const std::string& key) {
  const HeapLimit none;
  const std::lock_guard lock(mutex_);
  return known_.find(tenant, key).has_value();
}

void PictureCheck::remember(TenantId tenant, const std::string& key) {
  const HeapLimit none;
  const std::lock_guard lock(mutex_);
  known_.put(tenant, key, "");
}

}  // namespace samovar
