// Drops the oldest messages of a chat that is too long, for a request that asks for that.
#pragma once

#include "service/served_model.h"

namespace samovar {

// Applies `request.history_limit`. Keeps the leading system messages and the last message, and never separates a tool
// call from its result. Cuts lie a quarter of the context apart, counted from the conversation's start, so that the
// following turns get the same cut and find their prefix cached. Returns how many messages were dropped.
size_t truncate_history(GenerationRequest& request, const ServedModel& model);

}  // namespace samovar
