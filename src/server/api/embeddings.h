// The routes of models that pool: OpenAI's embeddings, llama-server's own form of them, and reranking.
#pragma once

#include <functional>
#include <vector>

#include "server/api/fields.h"
#include "server/api/lazy_json.h"
#include "server/service/served_model.h"

namespace samovar::server {

struct Pooled {
  std::vector<std::vector<float>> results;  // for each input
  size_t tokens = 0;
  size_t cached_tokens = 0;
};

struct PoolingTranslation {
  PoolingOrder order;
  std::function<Json(Pooled& pooled, LazyJson& lazy)> write;  // its lists refer to `pooled`
};

// These throw for a request that is malformed or too long. The model must embed, or for the last one rerank.
using PoolingTranslator = PoolingTranslation (*)(const Fields& request, const ServedModel& model);
PoolingTranslation translate_embeddings(const Fields& request, const ServedModel& model);
PoolingTranslation translate_llama_embedding(const Fields& request, const ServedModel& model);
PoolingTranslation translate_rerank(const Fields& request, const ServedModel& model);

}  // namespace samovar::server
