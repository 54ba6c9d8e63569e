#include "server/api/embeddings.h"

#include <algorithm>
#include <numeric>

#include "engine/pooler.h"
#include "server/api/order_fields.h"

namespace samovar::server {
namespace {

constexpr size_t kMostInputs = 2048;              // as at OpenAI
constexpr size_t kMostNumbers = size_t{1} << 24;  // in a response

// How a row is written.
struct VectorForm {
  size_t dimensions;
  bool is_normalized;
  bool in_base64;
};

std::string base64_of(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= std::to_integer<uint32_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

Json write_vector(std::span<float> row, const VectorForm& form) {
  row = row.first(form.dimensions);
  if (form.is_normalized) normalize(row);
  return form.in_base64 ? Json(base64_of(std::as_bytes(row))) : Json(Json::array_t(row.begin(), row.end()));
}

Json pooled_usage(const Pooled& pooled) { return {{"prompt_tokens", pooled.tokens}, {"total_tokens", pooled.tokens}}; }

PoolingOrder begin_pooling_order(const Fields& request, const ServedModel& model) {
  request.ignore({"model", "user"});
  PoolingOrder order{.request = {.reuses_cache = model.defaults().request.reuses_cache}};
  read_cache_fields(request, order.request);
  return order;
}

void add_input(PoolingOrder& order, PoolingInput input, const std::string& place, const Model& model) {
  const size_t size = input.tokens.size();
  if (size == 0) fail("'{}' has no tokens, so there is nothing to embed. Leave it out.", place);
  if (size > model.context()) {
    throw PromptTooLong(
        size, model.context(),
        fmt::format("This model's maximum context length is {} tokens, but '{}'{} has {} tokens. Split it{}.",
                    model.context(), place, input.second_segment == SIZE_MAX ? "" : " with the query", size,
                    model.context_is_at_limit() ? "" : ", or start the server with a larger -c"));
  }
  model.check({.prompt = input.tokens});
  order.inputs.push_back(std::move(input));
}

void check_input_count(const Fields& request, std::string_view key, const Json& list) {
  if (list.size() > kMostInputs)
    request.refuse(key, fmt::format("a list of at most {}. Send fewer at once", kMostInputs));
}

// Token ids are taken as they are. A text gets the tokens that the model wants around it.
std::vector<TokenId> read_input(const Json& value, const std::string& place, const ServedModel& model) {
  if (value.is_string()) return model.tokenizer().encode(value.get_ref<const std::string&>());
  if (!value.is_array()) fail("'{}' must be a string or a list of token ids.", place);
  std::vector<TokenId> tokens;
  for (const Json& token : value) tokens.push_back(read_token(token, place, model));
  return tokens;
}

PoolingOrder read_embedding_order(const Fields& request, const ServedModel& served) {
  const Model& model = served.model();
  if (!model.pooling())
    fail(
        "This model generates text. For embeddings, name one that is made for them, or start a server with "
        "--embeddings.");
  if (model.pooling() == Pooling::rank) fail("This model reranks, and gives no embeddings. Use /v1/rerank.");
  const std::string key = request.find("input") == nullptr && request.find("content") != nullptr ? "content" : "input";
  const Json* value = request.find(key);
  if (value == nullptr || value->empty()) request.refuse(key, "a string, a list of token ids, or a list of either");

  PoolingOrder order = begin_pooling_order(request, served);
  if (!value->is_array() || value->front().is_number()) {
    add_input(order, {read_input(*value, key, served)}, key, model);
  } else {
    check_input_count(request, key, *value);
    for (const Json& one : *value) {
      const std::string place = fmt::format("{}[{}]", key, order.inputs.size());
      add_input(order, {read_input(one, place, served)}, place, model);
    }
  }
  size_t rows = 0;
  for (const PoolingInput& input : order.inputs) rows += model.pooling() == Pooling::none ? input.tokens.size() : 1;
  if (rows * model.plan().output_width() > kMostNumbers)
    fail("The response would hold more than {} numbers. Send less at once.", kMostNumbers);
  return order;
}

// Rows that are not pooled stay as the model gives them, unless the request says otherwise.
VectorForm read_vector_form(const Fields& request, const Model& model) {
  const auto width = static_cast<int64_t>(model.plan().output_width());
  const int64_t norm = request.integer("embd_normalize", -1).value_or(model.pooling() == Pooling::none ? -1 : 2);
  if (norm != -1 && norm != 2) request.refuse("embd_normalize", "2, or -1 for none: other norms are not supported");
  return {.dimensions = static_cast<size_t>(request.integer("dimensions", 1, width).value_or(width)),
          .is_normalized = norm == 2,
          .in_base64 = request.one_of("encoding_format", {"float", "base64"}) == "base64"};
}

std::vector<std::string> read_documents(const Fields& request, const std::string& key) {
  const Json* list = request.find(key);
  if (list == nullptr || !list->is_array() || list->empty()) request.refuse(key, "a list of at least one string");
  check_input_count(request, key, *list);
  std::vector<std::string> documents;
  for (const Json& one : *list) {
    const std::string place = fmt::format("{}[{}]", key, documents.size());
    if (!one.is_string() && !one.is_object()) fail("'{}' must be a string, or an object with a 'text'.", place);
    documents.push_back(one.is_string() ? one.get<std::string>() : Fields(one, place).required_text("text"));
  }
  return documents;
}

// The best first, and equals in the order in which they came.
std::vector<size_t> ranking_of(const Pooled& pooled, size_t most) {
  std::vector<size_t> ranking(pooled.results.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater(), [&](size_t index) { return pooled.results[index].front(); });
  ranking.resize(std::min(most, ranking.size()));
  return ranking;
}

}  // namespace

PoolingTranslation translate_embeddings(const Fields& request, const ServedModel& model) {
  if (model.model().pooling() == Pooling::none)
    fail("With --pooling none there is a vector for each token, which this route cannot hold. Use /embedding.");
  PoolingOrder order = read_embedding_order(request, model);
  const auto write = [&model, form = read_vector_form(request, model.model())](Pooled pooled) {
    Json data = Json::array();
    for (std::vector<float>& row : pooled.results)
      data.push_back({{"object", "embedding"}, {"index", data.size()}, {"embedding", write_vector(row, form)}});
    return Json{{"object", "list"},
                {"model", model.defaults().name},
                {"data", std::move(data)},
                {"usage", pooled_usage(pooled)}};
  };
  return {std::move(order), write};
}

PoolingTranslation translate_llama_embedding(const Fields& request, const ServedModel& model) {
  PoolingOrder order = read_embedding_order(request, model);
  const size_t width = model.model().plan().output_width();
  const auto write = [width, form = read_vector_form(request, model.model())](Pooled pooled) {
    Json list = Json::array();
    for (std::vector<float>& result : pooled.results) {
      Json rows = Json::array();
      for (size_t at = 0; at < result.size(); at += width)
        rows.push_back(write_vector(std::span(result).subspan(at, width), form));
      list.push_back({{"index", list.size()}, {"embedding", std::move(rows)}});
    }
    return list;
  };
  return {std::move(order), write};
}

// With `texts` in place of `documents`, request and response are those of Text Embeddings Inference.
PoolingTranslation translate_rerank(const Fields& request, const ServedModel& model) {
  if (model.model().pooling() != Pooling::rank)
    fail("This server's model does not rerank. Start one with a cross-encoder and --reranking.");
  const bool is_tei = request.find("documents") == nullptr && request.find("texts") != nullptr;
  const std::string key = is_tei ? "texts" : "documents";
  const std::vector<TokenId> query = model.tokenizer().encode(request.required_text("query"), {.add_special = false});
  std::vector<std::string> documents = read_documents(request, key);
  PoolingOrder order = begin_pooling_order(request, model);
  for (const std::string& document : documents) {
    auto [tokens, second_segment] = model.tokenizer().encode_pair(query, document);
    add_input(order, {std::move(tokens), second_segment}, fmt::format("{}[{}]", key, order.inputs.size()),
              model.model());
  }
  const auto most = static_cast<size_t>(request.integer("top_n", 1).value_or(kMostInputs));
  if (request.flag(is_tei ? "return_text" : "return_documents") != true) documents.clear();

  auto write = [&model, is_tei, most, echoed = std::move(documents)](const Pooled& pooled) -> Json {
    Json results = Json::array();
    for (const size_t index : ranking_of(pooled, most)) {
      Json& result = results.emplace_back(
          Json{{"index", index}, {is_tei ? "score" : "relevance_score", pooled.results[index].front()}});
      if (!echoed.empty()) (is_tei ? result : result["document"])["text"] = echoed[index];
    }
    if (is_tei) return results;
    return {{"object", "list"},
            {"model", model.defaults().name},
            {"results", std::move(results)},
            {"usage", pooled_usage(pooled)}};
  };
  return {std::move(order), std::move(write)};
}

}  // namespace samovar::server
