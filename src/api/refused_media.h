// A picture that the model cannot read is refused, so that the user hears of it. But some clients keep the refused
// message and add each later text to it, and refusing that again would end the conversation for good. So the server
// remembers what it has refused, and takes a placeholder for it once it comes with more text.
#pragma once

#include <mutex>

#include "api/content.h"
#include "base/sizes.h"
#include "service/tenant_lru.h"

namespace samovar {

// Any thread may use it.
class RefusedMedia {
 public:
  // Throws unless these parts have been refused to this tenant before, in a message with less text.
  void check(TenantId tenant, const NewMedia& media);

 private:
  std::mutex mutex_;
  TenantLru text_sizes_{2 * kMiB};  // in decimal, by a digest of the parts
};

}  // namespace samovar
