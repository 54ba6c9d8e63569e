// Decodes each picture of a prompt once before it is queued, so that a damaged one is refused at once and by name.
// Clients send their whole history in each turn, so good pictures are remembered. That memory is apart for each owner
// of a cache, or the time of a reply would tell what others have sent.
#pragma once

#include <mutex>
#include <span>

#include "base/sizes.h"
#include "service/tenant_lru.h"
#include "service/text_prompt.h"

namespace samovar {

// Thread-safe.
class PictureCheck {
 public:
  void require_decodable(std::span<const PromptPicture> pictures, CacheOwner owner);

 private:
  bool is_known(TenantId tenant, const std::string& key);
  void remember(TenantId tenant, const std::string& key);

  std::mutex mutex_;
  TenantLru known_{2 * kMiB};  // keys only; some 7,000 fit
};

}  // namespace samovar
