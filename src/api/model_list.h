// What /v1/models says of the models. One entry has the fields that OpenAI's, Anthropic's, vLLM's and llama-server's
// clients read.
#pragma once

#include "runtime/pool/model_pool.h"
#include "text/json.h"

namespace samovar {

// Anthropic's `capabilities` is an object of that service's features, so its clients do not get our list.
enum class ListDialect { openai, anthropic };

// Anthropic's query parameters, as they came.
struct ListPage {
  std::optional<std::string> after_id;
  std::optional<std::string> before_id;
  std::optional<std::string> limit;
};

std::string_view name_of(ModelStatus status);

Json describe_model(const ModelPool::Glance& model, ListDialect dialect);
Json list_models(std::span<const ModelPool::Glance> models, const ListPage& page, ListDialect dialect);

}  // namespace samovar
