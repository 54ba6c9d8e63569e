// The parsers and the reply writer of llama-server's /completion and /infill.
#include "api/dialects.h"
#include "api/infill.h"
#include "api/queries.h"
#include "api/reply_json.h"
#include "api/request_fields.h"
#include "base/strings.h"

namespace samovar {
namespace {

// Returns null if `object` is null, or has no value for the key.
const Json* member_of(const Json* object, const std::string& key) {
  if (object == nullptr) return nullptr;
  const auto found = object->find(key);
  return found == object->end() || found->is_null() ? nullptr : &*found;
}

class LlamaWriter : public ReplyWriter {
 public:
  LlamaWriter(const Fields& body, const ServedModel& model, const GenerationRequest& request)
      : ReplyWriter(body, model),
        model_(model),
        slot_(request.slot),
        is_scored_(request.top_logprobs.has_value()),
        returns_tokens_(body.flag("return_tokens").value_or(false)),
        wanted_fields_(body.texts("response_fields").value_or(std::vector<std::string>())),
        settings_(settings_of(request)) {
    settings_["stream"] = streams();
    for (const TextPrompt& prompt : std::get<std::vector<TextPrompt>>(request.input)) {
      prompts_.push_back({text_of(prompt.tokens, model.tokenizer()), prompt.is_cut});
    }
  }

  void add(const Delta& delta, const Reply& reply) override {
    if (!streams()) return;
    const std::optional<Json> progress = progress_in(delta, reply);
    if (delta.token || progress || !delta.pieces.empty()) {
      Json event = part(delta.choice, reply, text_in(delta), delta.token ? std::span(&*delta.token, 1) : Tokens());
      if (progress) event["prompt_progress"] = *progress;
      add_timings(event, reply);
      send(event);
    }
    if (delta.finish) send(result(delta.choice, reply));
  }

  Json end(const Reply& reply) override {
    if (streams()) return {};
    if (reply.choices.size() == 1) return result(0, reply);
    return lazy_.list(reply.choices.size(), [this, &reply](size_t i) { return result(i, reply); });
  }

 private:
  using Tokens = std::span<const ScoredToken>;

  struct SeenPrompt {
    std::string text;
    bool is_cut;
  };

  Json part(size_t index, const Reply& reply, const std::string& text, Tokens tokens) {
    Json ids = Json::array();
    for (const ScoredToken& token : streams() || returns_tokens_ ? tokens : Tokens()) ids.push_back(token.token);
    Json json{{"index", index},
              {"content", text},
              {"tokens", std::move(ids)},
              {"stop", false},
              {"id_slot", slot_},
              {"tokens_predicted", reply.choices[index].tokens.size()},
              {"tokens_evaluated", reply.choices[index].prompt_tokens}};
    if (is_scored_ && !tokens.empty()) json["completion_probabilities"] = scores_of(tokens, model_.tokenizer(), lazy_);
    return json;
  }

  Json result(size_t index, const Reply& reply) {
    const Choice& choice = reply.choices[index];
    const Finish& finish = *choice.finish;
    const SeenPrompt& prompt = prompts_[index / reply.choices_per_prompt];
    const Reply alone{.choices = {choice}, .message_ends = {{choice.prompt_tokens - 1, "prompt"}}};
    Json json =
        streams() ? part(index, reply, "", {}) : part(index, reply, choice.message.content.text(), choice.tokens);
    json.update({{"stop", true},
                 {"model", model_.defaults().name},
                 {"tokens_predicted", finish.outcome.generated_tokens},
                 {"generation_settings", settings_},
                 {"prompt", prompt.text},
                 {"has_new_line", contains(choice.message.content.text(), "\n")},
                 {"truncated", prompt.is_cut || has_run_out_of_context(finish.outcome)},
                 {"stop_type", finish.reason == Finish::Reason::length ? "limit"
                               : finish.stop_text.empty()              ? "eos"
                                                                       : "word"},
                 {"stopping_word", finish.stop_text},
                 {"tokens_cached", alone.usage().cached_tokens},
                 {"timings", timings_of(alone)}});
    return wanted_fields_.empty() ? json : wanted_of(json);
  }

  // A prompt and reply that together exceed the context have been through a context shift.
  bool has_run_out_of_context(const Outcome& outcome) const {
    return outcome.ending == Ending::context_full ||
           outcome.prompt_tokens + outcome.generated_tokens > model_.model().context();
  }

  // Keeps only the fields that `response_fields` asks for. A nested field is named as in "timings/prompt_n".
  Json wanted_of(const Json& whole) const {
    Json wanted = Json::object();
    for (const std::string& name : wanted_fields_) {
      const size_t slash = name.find('/');
      const Json* value = member_of(&whole, name.substr(0, slash));
      if (slash != std::string::npos) value = member_of(value, name.substr(slash + 1));
      if (value != nullptr && !wanted.contains(name)) wanted[name] = *value;
    }
    return wanted;
  }

  const ServedModel& model_;
  size_t slot_;
  bool is_scored_;
  bool returns_tokens_;
  std::vector<std::string> wanted_fields_;
  Json settings_;
  std::vector<SeenPrompt> prompts_;
};

GenerationRequest read_llama_request(const Fields& body, const ServedModel& model) {
  GenerationRequest request = read_generation_request(body, model);
  request.choices = read_choice_count(body);
  if (const auto top_count = body.integer("n_probs", 0, kMaxTopLogprobs); top_count > 0)
    request.top_logprobs = top_count;
  return request;
}

}  // namespace

ParsedRequest parse_llama_completion(const Fields& body, const ServedModel& model) {
  GenerationRequest request = read_llama_request(body, model);
  request.input = read_prompts(body, request, model);
  auto writer = std::make_unique<LlamaWriter>(body, model, request);
  return {std::move(request), std::move(writer)};
}

ParsedRequest parse_infill(const Fields& body, const ServedModel& model) {
  GenerationRequest request = read_llama_request(body, model);
  // Editors send the line up to the cursor as the prompt.
  Infill infill{.prefix = body.required_text("input_prefix") + body.text("prompt").value_or(""),
                .suffix = body.required_text("input_suffix"),
                .may_be_cut = true};
  for (const Fields& file : body.objects("input_extra")) {
    infill.other_files.push_back({file.text("filename").value_or("other"), file.required_text("text")});
  }
  set_infill_prompt(infill, model, request);
  auto writer = std::make_unique<LlamaWriter>(body, model, request);
  return {std::move(request), std::move(writer)};
}

}  // namespace samovar
