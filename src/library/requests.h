// The calls that take C structs: each turns its arguments into a request for the service, and its deltas into
// callbacks.
#pragma once

#include <span>

#include "library/handles.h"

namespace samovar::library {

samovar_sampling default_sampling(const samovar_model& model);

samovar_outcome complete(samovar_model& model, const char* prompt, const samovar_reply_options& options);
samovar_outcome chat(samovar_model& model, std::span<const samovar_message> messages,
                     const samovar_reply_options& options);

// `vectors` is [text][dimension].
void embed(samovar_model& model, std::span<const char* const> texts, float* vectors);

}  // namespace samovar::library
