// Media that the model cannot read is refused, so that the user finds out. But some clients keep the refused message
// and append each later text to it, so refusing it again would end the conversation permanently. The server therefore
// remembers what it has refused, and accepts it as a placeholder once it comes back with more text.
#pragma once

#include <mutex>

#include "api/content.h"
#include "base/sizes.h"
#include "runtime/model.h"
#include "service/tenant_lru.h"

namespace samovar {

// Thread-safe.
class RefusedMedia {
 public:
  // Throws unless these parts have been refused to this tenant before, in a message with less text.
  void check(TenantId tenant, const NewMedia& media, const Model& model);

 private:
  std::mutex mutex_;
  TenantLru text_sizes_{2 * kMiB};  // digest of the parts -> bytes of text in the refused message, in decimal
};

}  // namespace samovar
