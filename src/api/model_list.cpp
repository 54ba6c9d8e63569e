#include "api/model_list.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <charconv>
#include <ctime>

namespace samovar {
namespace {

using ModelStates = std::span<const ModelPool::ModelState>;

std::time_t time_first_listed() {
  static const std::time_t kTime = std::time(nullptr);
  return kTime;
}

std::string date_first_listed() { return fmt::format("{:%FT%TZ}", fmt::gmtime(time_first_listed())); }

// "completion", "multimodal" and "embedding" are the names that llama-server and Ollama use.
Json capabilities_of(const ModelFacts& facts) {
  if (facts.takes_pictures) return Json::array({"completion", "multimodal"});
  if (facts.capability == Capability::generation) return Json::array({"completion"});
  return Json::array({facts.capability == Capability::embedding ? "embedding" : "rerank"});
}

Json modalities_of(const ModelFacts& facts) {
  return {{"input_modalities", facts.takes_pictures ? Json::array({"text", "image"}) : Json::array({"text"})},
          {"output_modalities",
           facts.capability == Capability::generation ? Json::array({"text"}) : capabilities_of(facts)}};
}

// Like llama-server, /v1/models has a second list, `models`, in Ollama's shape.
Json describe_for_ollama(const ModelPool::ModelState& model) {
  return {{"name", model.name},
          {"model", model.name},
          {"type", "model"},
          {"modified_at", date_first_listed()},
          {"size", model.facts.weight_bytes},
          {"tags", model.tags},
          {"capabilities", capabilities_of(model.facts)},
          {"details", {{"format", model.facts.is_gguf ? "gguf" : "safetensors"}, {"family", model.facts.family}}}};
}

size_t index_in(ModelStates models, const std::string& id, std::string_view parameter) {
  const auto found = std::ranges::find(models, id, &ModelPool::ModelState::name);
  if (found == models.end()) fail("'{}' must be the id of a model in the list.", parameter);
  return found - models.begin();
}

size_t read_page_limit(const std::string& text) {
  size_t limit = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, limit).ptr != end || limit == 0)
    fail("'limit' must be a whole number, 1 or more.");
  return limit;
}

}  // namespace

std::string_view name_of(ModelStatus status) {
  constexpr std::string_view kNames[] = {"unloaded", "loading", "loaded", "sleeping"};
  return kNames[static_cast<size_t>(status)];
}

Json describe_listed_model(const ModelPool::ModelState& model, ListDialect dialect) {
  const ModelFacts& facts = model.facts;
  Json json{// OpenAI's
            {"id", model.name},
            {"object", "model"},
            {"created", time_first_listed()},
            {"owned_by", "samovar"},
            // Anthropic's
            {"type", "model"},
            {"display_name", model.name},
            {"created_at", date_first_listed()},
            {"lifecycle", "active"},
            {"max_input_tokens", facts.context},
            {"max_tokens", facts.capability == Capability::generation ? Json(facts.context) : Json()},
            // vLLM's
            {"max_model_len", facts.context},
            // llama-server's
            {"aliases", model.aliases},
            {"tags", model.tags},
            {"status", {{"value", name_of(model.status)}}},
            {"architecture", modalities_of(facts)},
            {"meta",
             {{"n_vocab", facts.vocabulary_size},
              {"n_embd", facts.width},
              {"n_ctx", facts.context},
              {"n_ctx_train", facts.trained_context},
              {"size", facts.weight_bytes}}}};
  if (dialect != ListDialect::anthropic) json["capabilities"] = capabilities_of(facts);
  if (!model.failure.empty() && model.status == ModelStatus::unloaded) {
    json["status"]["failed"] = true;
    json["status"]["error"] = model.failure;
  }
  return json;
}

Json list_models(ModelStates models, const ListPage& page, ListDialect dialect) {
  if (page.after_id) models = models.subspan(index_in(models, *page.after_id, "after_id") + 1);
  if (page.before_id) models = models.first(index_in(models, *page.before_id, "before_id"));
  const size_t count = std::min(page.limit ? read_page_limit(*page.limit) : SIZE_MAX, models.size());
  const ModelStates shown = page.before_id ? models.last(count) : models.first(count);
  Json data = Json::array();
  Json for_ollama = Json::array();
  for (const ModelPool::ModelState& model : shown) {
    data.push_back(describe_listed_model(model, dialect));
    for_ollama.push_back(describe_for_ollama(model));
  }
  return {{"object", "list"},
          {"data", std::move(data)},
          {"models", std::move(for_ollama)},
          {"first_id", shown.empty() ? Json() : Json(shown.front().name)},
          {"last_id", shown.empty() ? Json() : Json(shown.back().name)},
          {"has_more", count < models.size()}};
}

}  // namespace samovar
