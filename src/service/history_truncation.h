// Drops the oldest messages of a chat that is too long, for a request that asks for that.
#pragma once

#include "service/served_model.h"

namespace samovar {

// Keeps the leading instructions and the last message, and parts no call from its result. It cuts in steps of a
// quarter of the context, counted from the conversation's start, so that the following turns get the same cut and find
// their prefix cached. Returns how many messages it has dropped.
size_t truncate_history(GenerationRequest& request, const ServedModel& model);

}  // namespace samovar
