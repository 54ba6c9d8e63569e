#include "api/request_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/format_fields.h"
#include "api/known_fields.h"
#include "api/picture_parts.h"
#include "base/sha256.h"
#include "service/picture_prompt.h"
#include "service/prompt_length.h"
#include "text/long_integer.h"

namespace samovar {
namespace {

constexpr size_t kMaxStopTexts = 256;
constexpr size_t kLongestStopText = 1024;

// Returns the low 64 bits of a seed. Clients send seeds of 64 bits and more, and Fields::integer() would saturate them
// all to the same value, `saturated`.
uint64_t low_bits_of(const Json& number, int64_t saturated) {
  if (number.is_number_integer()) return number.get<uint64_t>();
  if (!is_long_integer(number)) return saturated;
  uint64_t bits = 0;
  for (const char digit : digits_of(number)) bits = digit == '-' ? 0 : 10 * bits + (digit - '0');
  return saturated < 0 ? -bits : bits;
}

std::optional<std::vector<std::string>> short_texts(const Fields& body, std::string_view key) {
  auto texts = body.texts(key);
  const auto is_long = [](const std::string& text) { return text.size() > kLongestStopText; };
  if (texts && (texts->size() > kMaxStopTexts || std::ranges::any_of(*texts, is_long))) {
    body.refuse(key, fmt::format("at most {} strings of at most {} bytes", kMaxStopTexts, kLongestStopText));
  }
  return texts;
}

// OpenAI's shape is {"15043": 1}. llama-server's is [[15043, 1]], where a string may replace a token, and false bans
// it.
void read_logit_bias(const Fields& body, const ServedModel& model, SamplingOptions& sampling) {
  const Json* biases = body.find("logit_bias");
  if (biases == nullptr) return;
  const auto refuse = [&] { body.refuse("logit_bias", "an object, or a list of pairs, of tokens and numbers"); };
  if (!biases->is_structured()) refuse();
  for (const auto& entry : biases->items()) {
    const Json pair = biases->is_object() ? Json::array({entry.key(), entry.value()}) : entry.value();
    if (!pair.is_array() || pair.size() != 2 || (!pair[1].is_number() && pair[1] != false)) refuse();
    const float bias =
        pair[1] == false ? -INFINITY : static_cast<float>(std::clamp(pair[1].get<double>(), -1e38, 1e38));
    const Json number = biases->is_object() ? Json::parse(entry.key().substr(0, 20), nullptr, false) : pair[0];
    const std::vector<TokenId> tokens =
        number.is_number() || !pair[0].is_string()
            ? std::vector{read_token(number, "logit_bias", model)}
            : model.tokenizer().encode(pair[0].get<std::string>(), {.add_special = false});
    for (const TokenId token : tokens) sampling.logit_bias[token] = bias;
  }
}

void read_sampling(const Fields& body, const ServedModel& model, SamplingOptions& sampling) {
  for (const auto& [key, target] :
       std::initializer_list<std::pair<const char*, float*>>{{"temperature", &sampling.temperature},
                                                             {"top_p", &sampling.top_p},
                                                             {"min_p", &sampling.min_p},
                                                             {"typical_p", &sampling.typical_p},
                                                             {"repetition_penalty", &sampling.repeat_penalty},
                                                             {"repeat_penalty", &sampling.repeat_penalty},
                                                             {"presence_penalty", &sampling.presence_penalty},
                                                             {"frequency_penalty", &sampling.frequency_penalty},
                                                             {"xtc_probability", &sampling.xtc_probability},
                                                             {"xtc_threshold", &sampling.xtc_threshold},
                                                             {"dry_multiplier", &sampling.dry.multiplier},
                                                             {"dry_base", &sampling.dry.base},
                                                             {"top_n_sigma", &sampling.top_n_sigma},
                                                             {"dynatemp_range", &sampling.dynatemp_range},
                                                             {"dynatemp_exponent", &sampling.dynatemp_exponent},
                                                             {"mirostat_tau", &sampling.mirostat.tau},
                                                             {"mirostat_eta", &sampling.mirostat.eta}}) {
    *target = body.real(key).value_or(*target);
  }
  // -1 means all, and becomes SIZE_MAX.
  for (const auto& [key, target] :
       std::initializer_list<std::pair<const char*, size_t*>>{{"top_k", &sampling.top_k},
                                                              {"repeat_last_n", &sampling.penalty_window},
                                                              {"dry_allowed_length", &sampling.dry.allowed_length},
                                                              {"dry_penalty_last_n", &sampling.dry.window}}) {
    if (const auto count = body.integer(key, -1)) *target = static_cast<size_t>(*count);
  }
  if (const auto count = body.integer("min_keep", 0)) sampling.min_keep = *count;
  if (const auto version = body.integer("mirostat", 0, 2)) sampling.mirostat.version = *version;
  if (const auto names = short_texts(body, "samplers")) {
    try {
      sampling.order =
          body.holds_text("samplers") ? samplers_from_letters(names->front()) : samplers_from_names(*names);
    } catch (const Error& error) {
      throw RequestError(RequestError::Kind::invalid, error.what(), "'samplers' names a sampler that does not exist.");
    }
  }
  if (const auto seed = body.integer("seed", INT64_MIN)) {
    sampling.seed =
        *seed == -1 || *seed == UINT32_MAX ? std::nullopt : std::optional(low_bits_of(*body.find("seed"), *seed));
  }
  if (const auto texts = short_texts(body, "dry_sequence_breakers"))
    sampling.dry.is_break = model.model().token_contains_any(*texts);
  read_logit_bias(body, model, sampling);
}

uint64_t salt_of(const std::string& text) {
  uint64_t salt = 0;
  const std::string digest = sha256_of(text);
  std::from_chars(digest.data(), digest.data() + 2 * sizeof salt, salt, 16);
  return salt;
}

std::vector<TokenId> read_token_list(const Fields& body, const std::string& key, const ServedModel& model) {
  const Json* list = body.find(key);
  if (list == nullptr) return {};
  if (!list->is_array()) body.refuse(key, "a list of token ids");
  std::vector<TokenId> tokens;
  for (const Json& value : *list) tokens.push_back(read_token(value, key, model));
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

std::shared_ptr<const TokenLimits> read_token_limits(const Fields& body, const ServedModel& model) {
  TokenLimits limits;
  limits.min_tokens = body.integer("min_tokens", 0).value_or(0);
  limits.allowed = read_token_list(body, "allowed_token_ids", model);
  if (limits.allowed.empty() && body.find("allowed_token_ids") != nullptr)
    body.refuse("allowed_token_ids", "a list of at least one token id");
  // A word is tokenized differently after a space, so both spellings are banned.
  for (const std::string& word : short_texts(body, "bad_words").value_or(std::vector<std::string>())) {
    if (word.empty()) body.refuse("bad_words", "a list of strings that are not empty");
    for (const std::string& spelling : {word, " " + word})
      limits.banned_sequences.push_back(model.tokenizer().encode(spelling, {.add_special = false}));
  }
  return limits.is_empty() ? nullptr : std::make_shared<const TokenLimits>(std::move(limits));
}

void read_stop_conditions(const Fields& body, const ServedModel& model, GenerationRequest& request) {
  std::vector<TokenId>& stop_tokens = request.params.stop_tokens;
  if (body.flag("ignore_eos") == true) {
    for (const TokenId token : stop_tokens) request.params.sampling.logit_bias[token] = -INFINITY;
  }
  const std::vector<TokenId> further = read_token_list(body, "stop_token_ids", model);
  if (further.size() > kMaxStopTexts) body.refuse("stop_token_ids", fmt::format("at most {} tokens", kMaxStopTexts));
  stop_tokens.insert(stop_tokens.end(), further.begin(), further.end());
  for (const char* key : {"max_tokens", "max_output_tokens", "max_completion_tokens", "n_predict"}) {
    if (const int64_t count = body.integer(key, -1).value_or(-1); count >= 0) request.params.max_tokens = count;
  }
  if (const auto cache = body.object("prompt_cache_options"); cache && cache->flag("prewarm") == true)
    request.params.max_tokens = 0;
  for (const char* key : {"stop", "stop_sequences"})
    request.stop_texts = short_texts(body, key).value_or(request.stop_texts);
  request.keeps_stop_text = body.flag("include_stop_str_in_output").value_or(false);
  request.line_limits.min_indent = body.integer("n_indent", 0).value_or(0);
  if (const int64_t time = body.integer("t_max_predict_ms", -1).value_or(0); time > 0)
    request.line_limits.time = std::chrono::milliseconds(time);
}

void read_shown_tokens(const Fields& body, const ServedModel& model, GenerationRequest& request) {
  request.shows_control_tokens = !body.flag("skip_special_tokens").value_or(!request.shows_control_tokens);
  for (const std::string& name : short_texts(body, "preserved_tokens").value_or(std::vector<std::string>())) {
    const std::vector<TokenId> tokens = model.tokenizer().encode(name, {.add_special = false});
    if (tokens.size() == 1) request.shown_tokens.push_back(tokens.front());
  }
}

// A `truncate_prompt_tokens` of -1 keeps as many tokens as leave room for the reply.
void read_prompt_cut(const Fields& body, const ServedModel& model, GenerationRequest& request) {
  const bool keeps_start = body.one_of("truncation_side", {"left", "right"}) == "right";
  const std::optional<int64_t> count = body.integer("truncate_prompt_tokens", -1);
  if (count == 0) body.refuse("truncate_prompt_tokens", "-1, or 1 or more");
  if (count)
    request.prompt_cut = {*count < 0 ? model.room_for_prompt(request) : static_cast<size_t>(*count), keeps_start};
}

// `fields` is llama-server's {"prompt_string", "multimodal_data"}, somewhere in `body`.
TextPrompt read_prompt_with_pictures(const Fields& body, const Fields& fields, const ServedModel& served,
                                     const GenerationRequest& request) {
  const Model& model = served.model();
  const std::string place = fields.place_of("multimodal_data");
  if (model.vision() == nullptr) fail("'{}' must be empty. {}", place, model.why_no_vision());
  if (request.scores_prompt) body.refuse("echo", "false or without logprobs, since a picture's rows have no scores");
  if (body.flag("add_special_tokens") == false) body.refuse("add_special_tokens", "true for a prompt with pictures");
  std::vector<std::string> marks;
  for (const std::string& source : fields.texts("multimodal_data").value_or(std::vector<std::string>()))
    marks.push_back(add_picture(body, source, fmt::format("{}[{}]", place, marks.size())));
  const std::optional<MarkedText> text = with_marks(fields.required_text("prompt_string"), marks, model);
  if (!text) fields.refuse("prompt_string", fmt::format("a text with one {} for each picture", kMediaMarker));
  if (request.prompt_cut.max_tokens == SIZE_MAX) refuse_if_far_too_long(text->text, "the prompt", served);
  return encode_prompt(*text, body.pictures().files, model);
}

TextPrompt read_plain_prompt(const Json& value, const std::string& place, const ServedModel& model,
                             const GenerationRequest& request, bool adds_start) {
  const Tokenizer& tokenizer = model.tokenizer();
  TextPrompt prompt;
  for (const Json& part : value) {
    if (!part.is_string() || value.is_object()) {
      prompt.tokens.push_back(read_token(value.is_object() ? value : part, place, model));
      prompt.text += tokenizer.piece(prompt.tokens.back());
      continue;
    }
    const auto& text = part.get_ref<const std::string&>();
    if (request.prompt_cut.max_tokens == SIZE_MAX) refuse_if_far_too_long(text, "the prompt", model);
    const std::vector<TokenId> tokens = prompt.tokens.empty() && adds_start
                                            ? tokenizer.encode_chat({text})
                                            : tokenizer.encode(text, {.add_special = false});
    prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
    prompt.text += text;
  }
  const std::optional<TokenId> start = tokenizer.bos() ? tokenizer.bos() : tokenizer.eos();
  if (value.is_string() && prompt.text.empty() && prompt.tokens.empty() && start) prompt.tokens = {*start};
  return prompt;
}

TextPrompt read_prompt(const Fields& body, const Json& value, const std::string& place, const ServedModel& model,
                       const GenerationRequest& request) {
  const bool adds_start = body.flag("add_special_tokens").value_or(true);
  TextPrompt prompt;
  if (!value.is_object() || !value.contains("prompt_string")) {
    prompt = read_plain_prompt(value, place, model, request, adds_start);
  } else if (const Fields fields(value, place);
             value.contains("multimodal_data") && !value["multimodal_data"].empty()) {
    prompt = read_prompt_with_pictures(body, fields, model, request);
  } else {
    prompt = read_plain_prompt(fields.required_text("prompt_string"), place, model, request, adds_start);
  }
  request.prompt_cut.apply(prompt);
  if (prompt.is_cut) prompt.text = text_of(prompt.tokens, model.tokenizer());
  return prompt;
}

}  // namespace

TokenId read_token(const Json& value, const std::string& place, const ServedModel& model) {
  const size_t count = model.model().plan().vocabulary_size();
  if (!value.is_number_unsigned() || value.get<uint64_t>() >= count) {
    fail("'{}' holds something that is no token. This model's tokens are 0 to {}.", place, count - 1);
  }
  return id_at<TokenId>(value.get<size_t>());
}

std::string text_of(std::span<const TokenId> tokens, const Tokenizer& tokenizer) {
  std::string text;
  for (const TokenId token : tokens) text += tokenizer.piece(token);
  return text;
}

std::vector<TextPrompt> read_prompts(const Fields& body, const GenerationRequest& request, const ServedModel& model) {
  const Json* value = body.find("prompt");
  if (value == nullptr || value->empty()) body.refuse("prompt", "a string, a list of tokens, or a list of either");
  if (!value->is_array() || std::ranges::any_of(*value, &Json::is_number))
    return {read_prompt(body, *value, "prompt", model, request)};
  if (value->size() * request.choices > kMaxChoices) {
    fail("A request may ask for {} completions in all. Send fewer prompts at once.", kMaxChoices);
  }
  std::vector<TextPrompt> prompts;
  for (const Json& one : *value)
    prompts.push_back(read_prompt(body, one, fmt::format("prompt[{}]", prompts.size()), model, request));
  return prompts;
}

size_t read_choice_count(const Fields& body) {
  return body.integer("n_cmpl", 1, kMaxChoices).value_or(body.integer("n", 1, kMaxChoices).value_or(1));
}

std::optional<size_t> read_top_logprobs_count(const Fields& body) {
  const std::optional<size_t> llama_count = body.integer("n_probs", 0, kMaxTopLogprobs);
  const std::optional<size_t> openai_count = body.integer("top_logprobs", 0, kMaxTopLogprobs);
  return openai_count ? openai_count : llama_count;
}

void read_cache_fields(const Fields& fields, Request& params) {
  params.reuses_cache = fields.flag("cache_prompt").value_or(params.reuses_cache);
  if (const auto salt = fields.text("cache_salt")) params.owner.salt = salt_of(*salt);
}

GenerationRequest read_generation_request(const Fields& body, const ServedModel& model) {
  GenerationRequest request = model.new_request();
  refuse_unsupported_fields(body);
  if (body.flag("ignore_eos") == false) {
    for (const TokenId token : request.params.stop_tokens) request.params.sampling.logit_bias.erase(token);
  }
  read_sampling(body, model, request.params.sampling);
  read_stop_conditions(body, model, request);
  request.token_limits = read_token_limits(body, model);
  read_shown_tokens(body, model, request);
  read_prompt_cut(body, model, request);
  // A context shift keeps at most half of the context. -1 becomes SIZE_MAX, and so asks for that maximum.
  const std::optional<int64_t> asked_to_keep = body.integer("n_keep", -1);
  if (std::optional<size_t>& keep = request.params.shift_keep_tokens)
    keep = std::min(asked_to_keep ? static_cast<size_t>(*asked_to_keep) : *keep, model.model().context() / 2);

  read_cache_fields(body, request.params);
  request.slot = static_cast<size_t>(std::max<int64_t>(body.integer("id_slot", -1).value_or(0), 0)) %
                 model.model().options().parallel;
  request.pre_encodes = body.flag("pre_encode").value_or(true) && request.pre_encodes;
  read_format_fields(body, request);
  return request;
}

}  // namespace samovar
