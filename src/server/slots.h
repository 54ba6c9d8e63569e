// llama-server's /slots/ID?action=save|restore|erase. In samovar a slot owns no KV cache: it is only the tokens of the
// last request that named it. Saving and restoring prefill those tokens, which costs nothing as far as they are cached
// in memory or on disk.
#pragma once

#include "server/routes.h"

namespace samovar::server {

SlotText slot_text_of(const GenerationRequest& request, const Reply& reply);

void act_on_slot(const RouteCall& call);

}  // namespace samovar::server
