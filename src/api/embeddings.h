// Parses the requests, and writes the responses, of the routes for embedding and reranking models: OpenAI's
// /v1/embeddings, llama-server's /embedding, and /rerank.
#pragma once

#include <functional>
#include <vector>

#include "api/fields.h"
#include "api/lazy_json.h"
#include "service/service.h"

namespace samovar {

struct ParsedEmbeddingRequest {
  EmbeddingRequest request;
  // Makes the response. Its lazy lists refer to `pooled`, which must live until they have been written.
  std::function<Json(Embeddings& pooled, LazyJson& lazy)> write;
};

// The parsers throw if the request is malformed or too long. parse_rerank() needs a reranking model, and the other two
// an embedding model.
using EmbeddingParser = ParsedEmbeddingRequest (*)(const Fields& body, const ServedModel& model);
ParsedEmbeddingRequest parse_embeddings(const Fields& body, const ServedModel& model);
ParsedEmbeddingRequest parse_llama_embedding(const Fields& body, const ServedModel& model);
ParsedEmbeddingRequest parse_rerank(const Fields& body, const ServedModel& model);

}  // namespace samovar
