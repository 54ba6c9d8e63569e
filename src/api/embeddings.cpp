#include "api/embeddings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/pooling_inputs.h"
#include "api/request_fields.h"
#include "base/base64.h"
#include "base/heap.h"
#include "service/pooler.h"

namespace samovar {
namespace {

constexpr size_t kMaxInputs = 2048;              // as at OpenAI
constexpr size_t kMaxNumbers = size_t{1} << 24;  // in a response

constexpr int64_t kNoNorm = -1;
constexpr int64_t kLargestValueNorm = 0;
constexpr int64_t kEuclideanNorm = 2;

// How an embedding vector is written.
struct VectorForm {
  size_t dimensions;
  int64_t norm;  // as llama-server's embd_normalize
  bool in_base64;
};

// `norm` is one of the constants above, or else the p of a p-norm. Values are divided by the largest before they are
// raised to the power p, so that nothing overflows.
void apply_norm(std::span<float> row, int64_t norm) {
  constexpr double kLargestForInt16 = 32760;  // llama-server's
  if (norm == kNoNorm) return;
  if (norm == kEuclideanNorm) return normalize(row);
  double largest = 0;
  for (const float value : row) largest = std::max<double>(largest, std::abs(value));
  if (largest == 0) return;
  double size = largest / kLargestForInt16;
  if (norm != kLargestValueNorm) {
    const auto power = static_cast<double>(norm);
    double sum = 0;
    for (const float value : row) sum += std::pow(std::abs(value) / largest, power);
    size = largest * std::pow(sum, 1 / power);
  }
  for (float& value : row) value = static_cast<float>(value / size);
}

Json write_vector(std::span<float> row, const VectorForm& form) {
  row = row.first(form.dimensions);
  apply_norm(row, form.norm);
  if (form.in_base64) return base64_encoded({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  return Json::array_t(row.begin(), row.end());
}

Json pooled_usage(const Embeddings& pooled) {
  return {{"prompt_tokens", pooled.tokens}, {"total_tokens", pooled.tokens}};
}

// An embedding request whose inputs fit the context, and which of them were truncated for that.
struct FittedRequest {
  void add(FittedInput fitted) {
    HeapLimit::claim(fitted.input.tokens.size() * sizeof(TokenId));  // for the engine's copy
    request.inputs.push_back(std::move(fitted.input));
    were_cut.push_back(fitted.was_cut);
  }

  std::string next_place(std::string_view key) const { return fmt::format("{}[{}]", key, were_cut.size()); }

  EmbeddingRequest request;
  std::vector<bool> were_cut;
};

Json marked_if_cut(Json result, bool was_cut) {
  if (was_cut) result["truncated"] = true;
  return result;
}

void refuse_if_given(const Fields& body, std::string_view key, std::string_view remedy) {
  const Json* value = body.find(key);
  if (value == nullptr || *value == false) return;
  if (!value->is_string() || !value->get_ref<const std::string&>().empty())
    fail("'{}' is not supported. {}", key, remedy);
}

FittedRequest begin_embedding_request(const Fields& body, const ServedModel& model) {
  body.ignore({"model", "user", "priority", "request_id", "mm_processor_kwargs"});
  for (const char* key : {"instruction", "prompt_name"})
    refuse_if_given(body, key, "Put the model's prompt before the text.");
  EmbeddingRequest request{.params = {.reuses_cache = model.defaults().params.reuses_cache}};
  read_cache_fields(body, request.params);
  return {std::move(request)};
}

void check_input_count(const Fields& body, std::string_view key, const Json& list) {
  if (list.size() > kMaxInputs) body.refuse(key, fmt::format("a list of at most {}. Send fewer at once", kMaxInputs));
}

FittedRequest read_embedding_request(const Fields& body, const ServedModel& served) {
  refuse_if_given(body, "messages", "Send the text as 'input'.");
  refuse_if_given(body, "late_chunking", "Each input is embedded by itself, so leave it out.");
  const std::string key = body.find("input") == nullptr && body.find("content") != nullptr ? "content" : "input";
  const Json* value = body.find(key);
  if (value == nullptr || value->empty()) body.refuse(key, "a string, a list of token ids, or a list of either");
  const Truncation truncation = Truncation::of_inputs(body, served);
  const bool adds_special = body.flag("add_special_tokens").value_or(true);

  // As in llama-server, a list with any number in it is one input.
  FittedRequest fitted = begin_embedding_request(body, served);
  if (!value->is_array() || std::any_of(value->begin(), value->end(), std::mem_fn(&Json::is_number))) {
    fitted.add(fit_input(*value, key, adds_special, truncation, served));
  } else {
    check_input_count(body, key, *value);
    for (const Json& one : *value) fitted.add(fit_input(one, fitted.next_place(key), adds_special, truncation, served));
  }
  const Model& model = served.model();
  size_t rows = 0;
  for (const PoolingInput& input : fitted.request.inputs)
    rows += model.pooling() == Pooling::none ? input.tokens.size() : 1;
  if (rows * model.plan().output_width() > kMaxNumbers)
    fail("The response would hold more than {} numbers. Send less at once.", kMaxNumbers);
  // Without pooling, the rows are collected in a growing vector and then copied, so they take twice the memory.
  HeapLimit::claim(rows * model.plan().output_width() * sizeof(float) * (model.pooling() == Pooling::none ? 2 : 1));
  return fitted;
}

// Without pooling, vectors are not normalized unless the request asks for it.
int64_t read_norm(const Fields& body, const ServedModel& model) {
  int64_t norm = model.model().pooling() == Pooling::none ? kNoNorm : model.defaults().embedding_norm;
  for (const char* key : {"normalize", "normalized", "use_activation"}) {
    if (const std::optional<bool> normalizes = body.flag(key)) norm = *normalizes ? kEuclideanNorm : kNoNorm;
  }
  return body.integer("embd_normalize", kNoNorm).value_or(norm);
}

VectorForm read_vector_form(const Fields& body, const ServedModel& model) {
  for (const char* key : {"embed_dtype", "output_dtype"}) body.one_of(key, {"float", "float32"});
  body.one_of("endianness", {"native", "little"});
  const auto width = static_cast<int64_t>(model.model().plan().output_width());
  VectorForm form{static_cast<size_t>(width), read_norm(body, model), false};
  for (const char* key : {"output_dimension", "dimensions"}) {
    if (const auto count = body.integer(key, 1, width)) form.dimensions = static_cast<size_t>(*count);
  }
  for (const char* key : {"embedding_type", "encoding_format"}) {
    if (const auto format = body.one_of(key, {"float", "base64"})) form.in_base64 = format == "base64";
  }
  return form;
}

// How the results of reranking are written.
struct RankingForm {
  // Whether to answer in the shape of Hugging Face's Text Embeddings Inference (TEI).
  bool is_tei = false;
  size_t most = kMaxInputs;
  bool applies_sigmoid = false;
  bool echoes = false;
};

RankingForm read_ranking_form(const Fields& body, bool is_tei) {
  RankingForm form{is_tei};
  for (const char* key : {"top_k", "top_n"}) {
    if (const int64_t count = body.integer(key, 0).value_or(0); count > 0) form.most = static_cast<size_t>(count);
  }
  form.applies_sigmoid = body.flag("raw_scores") == false;
  for (const char* key : {"activation", "use_activation"})
    form.applies_sigmoid = body.flag(key).value_or(form.applies_sigmoid);
  for (const char* key : {"return_text", "return_documents"}) form.echoes = body.flag(key).value_or(form.echoes);
  return form;
}

std::vector<std::string> read_documents(const Fields& body, const std::string& key) {
  const Json* list = body.find(key);
  if (list == nullptr || !list->is_array() || list->empty()) body.refuse(key, "a list of at least one string");
  check_input_count(body, key, *list);
  std::vector<std::string> documents;
  for (const Json& one : *list) {
    const size_t index = documents.size();
    if (!one.is_string() && !one.is_object())
      fail("'{}[{}]' must be a string, or an object with a 'text'.", key, index);
    documents.push_back(one.is_string() ? one.get<std::string>() : body.item(key, index, one).required_text("text"));
  }
  return documents;
}

// Returns the indices of the best `most` documents, best first. Ties keep their order in the request.
std::vector<size_t> ranking_of(const Embeddings& pooled, size_t most) {
  std::vector<size_t> ranking(pooled.vectors.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater(), [&](size_t index) { return pooled.vectors[index].front(); });
  ranking.resize(std::min(most, ranking.size()));
  return ranking;
}

}  // namespace

ParsedEmbeddingRequest parse_embeddings(const Fields& body, const ServedModel& model) {
  if (model.model().pooling() == Pooling::none)
    fail("Without pooling there is a vector for each token, which this route cannot hold. Use /embedding.");
  FittedRequest fitted = read_embedding_request(body, model);
  const auto write = [&model, were_cut = fitted.were_cut, form = read_vector_form(body, model)](Embeddings& pooled,
                                                                                                LazyJson& lazy) {
    Json data = lazy.list(pooled.vectors.size(), [&](size_t index) {
      return marked_if_cut(
          {{"object", "embedding"}, {"index", index}, {"embedding", write_vector(pooled.vectors[index], form)}},
          were_cut[index]);
    });
    return Json{{"object", "list"},
                {"model", model.defaults().name},
                {"data", std::move(data)},
                {"usage", pooled_usage(pooled)}};
  };
  return {std::move(fitted.request), write};
}

ParsedEmbeddingRequest parse_llama_embedding(const Fields& body, const ServedModel& model) {
  FittedRequest fitted = read_embedding_request(body, model);
  const size_t width = model.model().plan().output_width();
  const auto write = [width, were_cut = fitted.were_cut, form = read_vector_form(body, model)](Embeddings& pooled,
                                                                                               LazyJson& lazy) {
    return lazy.list(pooled.vectors.size(), [&](size_t index) {
      const std::span<float> numbers = pooled.vectors[index];
      Json rows = lazy.list(numbers.size() / width, [&, numbers](size_t row) {
        return write_vector(numbers.subspan(row * width, width), form);
      });
      return marked_if_cut({{"index", index}, {"embedding", std::move(rows)}}, were_cut[index]);
    });
  };
  return {std::move(fitted.request), write};
}

// A request with `texts` in place of `documents` is in the shape of Text Embeddings Inference, and is answered in it.
ParsedEmbeddingRequest parse_rerank(const Fields& body, const ServedModel& model) {
  const bool is_tei = body.find("documents") == nullptr && body.find("texts") != nullptr;
  const std::string key = is_tei ? "texts" : "documents";
  if (const auto fields = body.texts("rank_fields"); fields && *fields != std::vector<std::string>{"text"})
    body.refuse("rank_fields", "[\"text\"]. Join the other fields into each document's text");
  const std::vector<TokenId> query = model.tokenizer().encode(body.required_text("query"), {.add_special = false});
  std::vector<std::string> documents = read_documents(body, key);
  const Truncation truncation = Truncation::of_pairs(body, model);
  FittedRequest fitted = begin_embedding_request(body, model);
  for (const std::string& document : documents)
    fitted.add(fit_pair(query, document, fitted.next_place(key), truncation, model));
  const RankingForm form = read_ranking_form(body, is_tei);
  if (!form.echoes) documents.clear();

  auto write = [&model, form, were_cut = fitted.were_cut, echoed = std::move(documents)](const Embeddings& pooled,
                                                                                         LazyJson& lazy) -> Json {
    const std::vector<size_t> ranking = ranking_of(pooled, form.most);
    Json results = lazy.list(ranking.size(), [&, ranking](size_t rank) {
      const size_t index = ranking[rank];
      const double logit = pooled.vectors[index].front();
      const double score = form.applies_sigmoid ? 1 / (1 + std::exp(-logit)) : logit;
      Json result{{"index", index}, {form.is_tei ? "score" : "relevance_score", score}};
      if (form.echoes) {
        Json& parent = form.is_tei ? result : result["document"];
        parent["text"] = echoed[index];
      }
      return marked_if_cut(std::move(result), were_cut[index]);
    });
    if (form.is_tei) return results;
    return {{"object", "list"},
            {"model", model.defaults().name},
            {"results", std::move(results)},
            {"usage", pooled_usage(pooled)}};
  };
  return {std::move(fitted.request), std::move(write)};
}

}  // namespace samovar
