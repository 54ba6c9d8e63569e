#include "library/requests.h"

#include <algorithm>

#include "library/arguments.h"
#include "library/callbacks.h"
#include "library/pictures.h"
#include "library/scoped_c_locale.h"
#include "service/picture_prompt.h"
#include "service/pooler.h"

namespace samovar::library {
namespace {

void require_generation(const samovar_model& model) {
  if (model.model().pooling()) refuse("This model gives embeddings, and cannot generate text. Use samovar_embed.");
}

void apply(const samovar_sampling& given, SamplingOptions& sampling) {
  sampling.top_k = given.top_k;
  sampling.penalty_window = given.penalty_window;
  if (given.seed >= 0) sampling.seed = given.seed;
  sampling.temperature = given.temperature;
  sampling.top_p = given.top_p;
  sampling.min_p = given.min_p;
  sampling.repeat_penalty = given.repeat_penalty;
  sampling.presence_penalty = given.presence_penalty;
  sampling.frequency_penalty = given.frequency_penalty;
}

[[noreturn]] void refuse_length(const Model& model, std::string_view name, size_t tokens) {
  throw StatusError(
      SAMOVAR_TEXT_TOO_LONG,
      fmt::format("'{}' needs {} tokens, but the context holds {}. Shorten it{}.", name, tokens, model.context(),
                  model.context_is_at_limit() ? "" : ", or load the model with a larger 'context'"));
}

std::vector<TokenId> tokens_of(const samovar_model& model, const char* text, std::string_view name) {
  std::vector<TokenId> tokens = model.model().tokenizer().encode(required_text(text, name));
  if (tokens.empty()) refuse("'{}' has no tokens. Give it some text.", name);
  if (tokens.size() > model.model().context()) refuse_length(model.model(), name, tokens.size());
  return tokens;
}

TextPrompt prompt_of(const samovar_model& model, const char* text, const samovar_reply_options& options) {
  if (options.picture_count == 0) return {tokens_of(model, text, "prompt")};
  const GivenPictures pictures(options, 1, model.model());
  return errors_as_bad_argument([&] {
    return encode_prompt(pictures.marked(required_text(text, "prompt"), 0), pictures.files(), model.model());
  });
}

// Builds a request from the options. The caller adds the input.
GenerationRequest request_of(const samovar_model& model, const samovar_reply_options& options) {
  require_generation(model);
  GenerationRequest request = model.service.served().new_request();
  if (options.max_tokens > 0) request.params.max_tokens = options.max_tokens;
  apply(read_struct(options.sampling, "sampling", default_sampling(model)), request.params.sampling);
  request.params.needs_short_steps =
      options.cancellation != nullptr;  // short steps, so that a cancellation is soon seen
  for (const char* const* text = options.stop_texts; text != nullptr && *text != nullptr; ++text) {
    const std::string name = fmt::format("stop_texts[{}]", request.stop_texts.size());
    if (request.stop_texts.emplace_back(required_text(*text, name)).empty()) refuse("'{}' is empty.", name);
  }
  return request;
}

int64_t ending_of(const Finish& finish) {
  const Ending ending = finish.outcome.ending;
  if (ending == Ending::cancelled) return SAMOVAR_ENDED_BY_CANCELLATION;
  if (finish.reason == Finish::Reason::stop_text) return SAMOVAR_ENDED_BY_STOP_TEXT;
  if (ending == Ending::max_tokens) return SAMOVAR_ENDED_BY_MAX_TOKENS;
  return ending == Ending::context_full ? SAMOVAR_ENDED_BY_FULL_CONTEXT : SAMOVAR_ENDED_BY_MODEL;
}

// `name` is the argument that the request's input came from. The request has no tools, so the reply has no calls.
samovar_outcome generate(samovar_model& model, GenerationRequest request, std::string_view name,
                         const samovar_reply_options& options) {
  PreparedJob prepared = errors_as_bad_argument([&] {
    const ScopedCLocale locale;
    try {
      return model.service.prepare(request);
    } catch (const PromptTooLong& error) {
      refuse_length(model.model(), name, error.sizes.prompt);
    }
  });
  Callbacks callbacks(options.user_data, options.cancellation);
  Stream stream = model.service.submit(request, std::move(prepared));
  stream.read(
      [&](const Delta& delta) {
        for (const ReplyPiece& piece : delta.pieces) {
          if (const auto* reasoning = std::get_if<ReasoningPiece>(&piece))
            callbacks.call(options.on_reasoning, reasoning->text);
          if (const auto* answer = std::get_if<TextPiece>(&piece)) callbacks.call(options.on_text, answer->text);
        }
      },
      [&] { return callbacks.is_cancelled(); });
  const Usage usage = stream.reply().usage();
  return {.prompt_tokens = usage.prompt_tokens,
          .cached_tokens = usage.cached_tokens,
          .generated_tokens = usage.generated_tokens,
          .ending = callbacks.has_refused_text() ? int64_t{SAMOVAR_ENDED_BY_CANCELLATION}
                                                 : ending_of(stream.reply().choices.front().finish.value())};
}

Message message_of(const samovar_message& given, size_t index, const GivenPictures& pictures) {
  const std::string place = fmt::format("messages[{}]", index);
  const std::string_view role = required_text(given.role, place + ".role");
  if (role != "system" && role != "user" && role != "assistant")
    refuse("'{}.role' must be system, user or assistant, not '{:.80}'.", place, role);
  return {.role = role == "system" ? Role::system : (role == "user" ? Role::user : Role::assistant),
          .content = pictures.marked(required_text(given.content, place + ".content"), index).text,
          .place = place};
}

Conversation conversation_of(std::span<const samovar_message> messages, const samovar_reply_options& options,
                             const Model& model) {
  if (messages.empty()) refuse("A chat needs at least one message.");
  const GivenPictures pictures(options, messages.size(), model);
  Conversation conversation{.pictures = pictures.files()};
  for (size_t i = 0; i < messages.size(); ++i) conversation.messages.push_back(message_of(messages[i], i, pictures));
  const char* const variables = options.template_variables;
  if (variables == nullptr) return conversation;
  conversation.variables = parse_json(required_text(variables, "template_variables"), "'template_variables'");
  if (!conversation.variables.is_object()) refuse("'template_variables' must be a JSON object.");
  return conversation;
}

}  // namespace

samovar_sampling default_sampling(const samovar_model& model) {
  const SamplingOptions& defaults = model.service.served().defaults().params.sampling;
  return {.top_k = defaults.top_k,
          .penalty_window = defaults.penalty_window,
          .seed = -1,
          .temperature = defaults.temperature,
          .top_p = defaults.top_p,
          .min_p = defaults.min_p,
          .repeat_penalty = defaults.repeat_penalty,
          .presence_penalty = defaults.presence_penalty,
          .frequency_penalty = defaults.frequency_penalty};
}

samovar_outcome complete(samovar_model& model, const char* prompt, const samovar_reply_options& options) {
  GenerationRequest request = request_of(model, options);
  if (options.template_variables != nullptr) refuse("A completion has no template. Leave 'template_variables' NULL.");
  request.input = std::vector{prompt_of(model, prompt, options)};
  return generate(model, std::move(request), "prompt", options);
}

samovar_outcome chat(samovar_model& model, std::span<const samovar_message> messages,
                     const samovar_reply_options& options) {
  GenerationRequest request = request_of(model, options);
  request.input = Chat{errors_as_bad_argument([&] { return conversation_of(messages, options, model.model()); })};
  return generate(model, std::move(request), "messages", options);
}

void embed(samovar_model& model, std::span<const char* const> texts, float* vectors) {
  EmbeddingRequest request;
  for (size_t i = 0; i < texts.size(); ++i) {
    request.inputs.push_back({tokens_of(model, texts[i], fmt::format("texts[{}]", i))});
    model.model().check({.prompt = request.inputs.back().tokens});
  }
  Embeddings embeddings;
  model.service.embed(request, embeddings);
  for (std::vector<float>& vector : embeddings.vectors) {
    normalize(vector);
    vectors = std::ranges::copy(vector, vectors).out;
  }
}

}  // namespace samovar::library
