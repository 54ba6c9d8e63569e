// The responses of /v1/models. Each entry has all the fields that OpenAI's, Anthropic's, vLLM's and llama-server's
// clients read.
#pragma once

#include "runtime/pool/model_pool.h"
#include "text/json.h"

namespace samovar {

// In Anthropic's API `capabilities` is an object and not a list, so the field is left out for Anthropic's clients.
enum class ListDialect { openai, anthropic };

// Anthropic's pagination parameters, not yet validated.
struct ListPage {
  std::optional<std::string> after_id;
  std::optional<std::string> before_id;
  std::optional<std::string> limit;
};

std::string_view name_of(ModelStatus status);

Json describe_listed_model(const ModelPool::ModelState& model, ListDialect dialect);
Json list_models(std::span<const ModelPool::ModelState> models, const ListPage& page, ListDialect dialect);

}  // namespace samovar
