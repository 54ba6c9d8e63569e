// The routes of models that pool: OpenAI's embeddings, llama-server's own form of them, and reranking.
#pragma once

#include <functional>
#include <vector>

#include "api/fields.h"
#include "api/lazy_json.h"
#include "service/service.h"

namespace samovar {

struct ParsedEmbeddingRequest {
  EmbeddingRequest request;
  std::function<Json(Embeddings& pooled, LazyJson& lazy)> write;  // its lists refer to `pooled`
};

// These throw for a request that is malformed or too long. The model must embed, or for the last one rerank.
using EmbeddingParser = ParsedEmbeddingRequest (*)(const Fields& body, const ServedModel& model);
ParsedEmbeddingRequest parse_embeddings(const Fields& body, const ServedModel& model);
ParsedEmbeddingRequest parse_llama_embedding(const Fields& body, const ServedModel& model);
ParsedEmbeddingRequest parse_rerank(const Fields& body, const ServedModel& model);

}  // namespace samovar
