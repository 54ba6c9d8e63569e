#include "api/queries.h"

#include <algorithm>

#include "api/reply_json.h"
#include "api/request_fields.h"
#include "base/utf8.h"

namespace samovar {
namespace {

Json describe_job(const JobStatus& job) {
  const RequestProgress& progress = job.progress;
  const PromptProgress& prompt = progress.prompt;
  const bool has_limit = job.request && progress.max_tokens != SIZE_MAX;
  const Json next_token{{"has_next_token", true},
                        {"n_remain", has_limit ? Json(progress.max_tokens - progress.generated_tokens) : Json(-1)},
                        {"n_decoded", progress.generated_tokens}};
  return {{"id_task", job.request ? Json(index_of(*job.request)) : Json(-1)},
          {"n_prompt_tokens", job.prompt_tokens},
          {"n_prompt_tokens_processed", prompt.computed},
          {"n_prompt_tokens_cache", prompt.evaluated - std::min(prompt.evaluated, prompt.computed)},
          {"next_token", Json::array({next_token})}};
}

// `content` is a string, or a list of strings and token ids. Special tokens are added only to a string at its start.
std::vector<TokenId> tokens_of_content(const Fields& body, const ServedModel& model) {
  EncodeOptions options{body.flag("add_special").value_or(false), body.flag("parse_special").value_or(true)};
  const Json* content = body.find("content");
  if (content == nullptr || !content->is_array())
    return model.tokenizer().encode(body.text("content").value_or(""), options);
  std::vector<TokenId> tokens;
  for (const Json& part : *content) {
    if (part.is_string()) {
      std::ranges::copy(model.tokenizer().encode(part.get_ref<const std::string&>(), options),
                        std::back_inserter(tokens));
    } else {
      tokens.push_back(read_token(part, "content", model));
    }
    options.add_special = false;
  }
  return tokens;
}

}  // namespace

LazyDocument tokenize(const Fields& body, const ServedModel& model) {
  const bool with_pieces = body.flag("with_pieces").value_or(false);
  std::vector<TokenId> tokens = tokens_of_content(body, model);
  const size_t count = tokens.size();
  LazyDocument answer;
  answer.root["tokens"] = answer.lists.list(count, [&model, with_pieces, ids = std::move(tokens)](size_t i) -> Json {
    if (!with_pieces) return ids[i];
    const std::string_view piece = model.tokenizer().piece(ids[i]);
    return {{"id", ids[i]}, {"piece", valid_utf8(piece) == piece ? Json(piece) : bytes_of(piece)}};
  });
  return answer;
}

LazyDocument detokenize(const Fields& body, const ServedModel& model) {
  const Json* tokens = body.find("tokens");
  if (tokens == nullptr || !tokens->is_array()) body.refuse("tokens", "a list of token ids");
  std::string text;
  for (const Json& token : *tokens) text += model.tokenizer().piece(read_token(token, "tokens", model));
  LazyDocument answer;
  answer.root["content"] = std::move(text);
  return answer;
}

Json list_slots(const ServedModel& model, std::span<const JobStatus> jobs) {
  Json slots = Json::array();
  for (size_t i = 0; i < std::max(jobs.size(), model.model().options().parallel); ++i) {
    Json& slot = slots.emplace_back(Json{{"id", i},
                                         {"n_ctx", model.model().context()},
                                         {"speculative", model.model().options().speculation.prompt_lookup ||
                                                             model.model().plan().draft_pass.has_value()},
                                         {"is_processing", i < jobs.size()}});
    if (i < jobs.size()) slot.update(describe_job(jobs[i]));
  }
  return slots;
}

}  // namespace samovar
