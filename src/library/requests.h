// Turns a C caller's texts and options into requests that the model has checked.
#pragma once

#include <span>

#include "library/handles.h"

namespace samovar::library {

samovar_sampling usual_sampling(const samovar_model& model);

Request completion_request(const samovar_model& model, const char* prompt, const samovar_reply_options& options);

struct ChatRequest {
  Request request;
  ReplyStart start;
};

ChatRequest chat_request(const samovar_model& model, std::span<const samovar_message> messages,
                         const samovar_reply_options& options);

Request embedding_request(const samovar_model& model, const char* text, std::string_view name);

}  // namespace samovar::library
