#include "server/api/order_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/sha256.h"

namespace samovar::server {
namespace {

constexpr size_t kMostStopTexts = 256;
constexpr size_t kLongestStopText = 1024;

std::optional<std::vector<std::string>> short_texts(const Fields& request, std::string_view key) {
  auto texts = request.texts(key);
  const auto is_long = [](const std::string& text) { return text.size() > kLongestStopText; };
  if (texts && (texts->size() > kMostStopTexts || std::ranges::any_of(*texts, is_long))) {
    request.refuse(key, fmt::format("at most {} strings of at most {} bytes", kMostStopTexts, kLongestStopText));
  }
  return texts;
}

// OpenAI's is {"15043": 1}. llama-server's is [[15043, 1]], also with texts for tokens, and false to ban.
void read_logit_bias(const Fields& request, const ServedModel& model, SamplingOptions& sampling) {
  const Json* biases = request.find("logit_bias");
  if (biases == nullptr) return;
  const auto refuse = [&] { request.refuse("logit_bias", "an object, or a list of pairs, of tokens and numbers"); };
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

void read_sampling(const Fields& request, const ServedModel& model, SamplingOptions& sampling) {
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
                                                             {"dry_base", &sampling.dry.base}}) {
    *target = request.real(key).value_or(*target);
  }
  // -1 means all, and becomes the largest count.
  for (const auto& [key, target] :
       std::initializer_list<std::pair<const char*, size_t*>>{{"top_k", &sampling.top_k},
                                                              {"repeat_last_n", &sampling.penalty_window},
                                                              {"dry_allowed_length", &sampling.dry.allowed_length},
                                                              {"dry_penalty_last_n", &sampling.dry.window}}) {
    if (const auto count = request.integer(key, -1)) *target = static_cast<size_t>(*count);
  }
  if (const auto seed = request.integer("seed", INT64_MIN)) {
    sampling.seed = *seed == -1 || *seed == UINT32_MAX ? std::nullopt : std::optional<uint64_t>(*seed);
  }
  if (const auto texts = short_texts(request, "dry_sequence_breakers"))
    sampling.dry.is_break = model.model().token_holds(*texts);
  read_logit_bias(request, model, sampling);
}

uint64_t salt_of(const std::string& text) {
  uint64_t salt = 0;
  const std::string digest = sha256_of(text);
  std::from_chars(digest.data(), digest.data() + 2 * sizeof salt, salt, 16);
  return salt;
}

// These would change the reply, so leaving them out is not enough.
void refuse_what_is_missing(const Fields& request) {
  if (request.integer("mirostat", 0).value_or(0) != 0) request.refuse("mirostat", "0: that sampler is not supported");
  if (!request.objects("lora").empty()) request.refuse("lora", "empty: adapters are not supported");
  if (request.flag("post_sampling_probs") == true)
    request.refuse("post_sampling_probs", "false: probabilities are those before sampling");
}

TextPrompt read_prompt(const Json& value, const std::string& place, const ServedModel& model) {
  const Tokenizer& tokenizer = model.tokenizer();
  TextPrompt prompt;
  for (const Json& part : value) {
    if (!part.is_string() || value.is_object()) {
      prompt.tokens.push_back(read_token(value.is_object() ? value : part, place, model));
      prompt.text += tokenizer.piece(prompt.tokens.back());
      continue;
    }
    const auto& text = part.get_ref<const std::string&>();
    const std::vector<TokenId> tokens =
        prompt.tokens.empty() ? tokenizer.encode_chat({text}) : tokenizer.encode(text, {.add_special = false});
    prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
    prompt.text += text;
  }
  const std::optional<TokenId> start = tokenizer.bos() ? tokenizer.bos() : tokenizer.eos();
  if (value.is_string() && prompt.text.empty() && prompt.tokens.empty() && start) prompt.tokens = {*start};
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

std::vector<TextPrompt> read_prompts(const Fields& request, const Order& order, const ServedModel& model) {
  const Json* value = request.find("prompt");
  if (value == nullptr || value->empty()) request.refuse("prompt", "a string, a list of tokens, or a list of either");
  if (!value->is_array() || std::ranges::any_of(*value, &Json::is_number))
    return {read_prompt(*value, "prompt", model)};
  if (value->size() * order.choices > kMostChoices) {
    fail("A request may ask for {} completions in all. Send fewer prompts at once.", kMostChoices);
  }
  std::vector<TextPrompt> prompts;
  for (const Json& one : *value) prompts.push_back(read_prompt(one, fmt::format("prompt[{}]", prompts.size()), model));
  return prompts;
}

std::optional<AnswerFormat> read_format(const Fields& format, bool is_strict_unasked) {
  const std::string type = format.one_of("type", {"text", "json_object", "json_schema"}).value_or("text");
  if (type == "text") return {};
  const Fields inner = format.object("json_schema").value_or(format);
  const Json* schema = inner.find("schema");
  if (schema != nullptr && !schema->is_object() && !schema->is_boolean()) inner.refuse("schema", "a JSON schema");
  if (schema == nullptr && inner.place() == format.place() && type == "json_schema")
    format.refuse("json_schema", "given");
  return AnswerFormat{.source = schema != nullptr && !schema->empty() ? *schema : Json{{"type", "object"}},
                      .strict = inner.flag("strict").value_or(format.flag("strict").value_or(is_strict_unasked))};
}

void set_format(Order& order, std::optional<AnswerFormat> format) {
  if (format && order.format) fail("The request names two formats. Keep one of its grammar, regex and schema.");
  if (format) order.format = std::move(format);
}

void read_cache_fields(const Fields& fields, Request& request) {
  request.reuses_cache = fields.flag("cache_prompt").value_or(request.reuses_cache);
  if (const auto salt = fields.text("cache_salt")) request.owner.salt = salt_of(*salt);
}

Order read_order(const Fields& request, const ServedModel& model) {
  Order order{.request = model.defaults().request};
  request.ignore({"model", "user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"});
  refuse_what_is_missing(request);
  if (request.flag("ignore_eos") == false) {
    for (const TokenId token : order.request.stop_tokens) order.request.sampling.logit_bias.erase(token);
  }
  read_sampling(request, model, order.request.sampling);
  if (request.flag("ignore_eos") == true) {
    for (const TokenId token : order.request.stop_tokens) order.request.sampling.logit_bias[token] = -INFINITY;
  }
  for (const char* key : {"max_tokens", "max_output_tokens", "max_completion_tokens", "n_predict"}) {
    if (const int64_t count = request.integer(key, -1).value_or(-1); count >= 0) order.request.max_tokens = count;
  }
  for (const char* key : {"stop", "stop_sequences"})
    order.stop_texts = short_texts(request, key).value_or(order.stop_texts);
  if (const auto keep = request.integer("n_keep", -1); keep && order.request.shift_keeping)
    order.request.shift_keeping = static_cast<size_t>(*keep);

  read_cache_fields(request, order.request);
  order.slot = static_cast<size_t>(std::max<int64_t>(request.integer("id_slot", -1).value_or(0), 0)) %
               model.model().options().parallel;
  order.pre_encodes = model.defaults().pre_encodes && request.flag("pre_encode").value_or(true);

  for (const auto& [key, kind] :
       {std::pair("grammar", AnswerFormat::Kind::gbnf), {"regex", AnswerFormat::Kind::regex}}) {
    if (const auto source = request.text(key); source && !source->empty())
      set_format(order, AnswerFormat{kind, *source});
  }
  if (request.object("json_schema")) set_format(order, AnswerFormat{.source = *request.find("json_schema")});
  if (const auto format = request.object("response_format")) set_format(order, read_format(*format));
  return order;
}

}  // namespace samovar::server
