// llama-server's /slots/ID?action=save|restore|erase. Here a slot holds no memory: it is the text of the last request
// that named it. Saving and restoring evaluate that text, which costs nothing as far as memory or disk have it.
#pragma once

#include "server/routes.h"

namespace samovar::server {

SlotText slot_text_of(const GenerationRequest& request, const Reply& reply);

void act_on_slot(const Call& call);

}  // namespace samovar::server
