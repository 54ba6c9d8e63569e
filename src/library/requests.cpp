#include "library/requests.h"

#include <algorithm>

#include "base/log.h"
#include "library/arguments.h"
#include "library/plain_locale.h"

namespace samovar::library {
namespace {

void require_generation(const samovar_model& model) {
  if (!model.prompter) refuse("This model gives embeddings, and cannot generate text. Use samovar_embed.");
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

Request reply_request(const samovar_model& model, std::vector<TokenId> prompt, std::string_view name,
                      const samovar_reply_options& options) {
  model.check_length(prompt, name);
  Request request = model.usual_request;
  request.prompt = std::move(prompt);
  if (options.max_tokens > 0) request.max_tokens = options.max_tokens;
  apply(read_struct(options.sampling, "sampling", usual_sampling(model)), request.sampling);
  blaming_arguments([&] { model.model.check(request); });
  return request;
}

Message message_of(const samovar_message& given, size_t index) {
  const std::string place = fmt::format("messages[{}]", index);
  const std::string_view role = required_text(given.role, place + ".role");
  if (role != "system" && role != "user" && role != "assistant")
    refuse("'{}.role' must be system, user or assistant, not '{:.80}'.", place, role);
  return {.role = role == "system" ? Role::system : (role == "user" ? Role::user : Role::assistant),
          .text = std::string(required_text(given.content, place + ".content")),
          .place = place};
}

Conversation conversation_of(std::span<const samovar_message> messages, const char* variables) {
  if (messages.empty()) refuse("A chat needs at least one message.");
  Conversation conversation;
  for (size_t i = 0; i < messages.size(); ++i) conversation.messages.push_back(message_of(messages[i], i));
  if (variables == nullptr) return conversation;
  conversation.variables = parse_json(required_text(variables, "template_variables"), "'template_variables'");
  if (!conversation.variables.is_object()) refuse("'template_variables' must be a JSON object.");
  return conversation;
}

// Window and recurrent layers resume only where a snapshot was taken. Later prompts will most likely part from this one
// after the system prompt, or where the template writes a finished turn differently.
std::vector<size_t> likely_partings(const samovar_model& model, Conversation conversation,
                                    std::span<const TokenId> prompt) {
  std::vector<size_t> lengths;
  const auto add = [&](const MarkedText& other) {
    lengths.push_back(common_length(prompt, model.model.tokenizer().encode_chat(other)));
  };
  try {
    add(model.prompter->render_next_turn(conversation, {Role::assistant, "."}));
    std::vector<Message>& messages = conversation.messages;
    messages.erase(std::ranges::find(messages, Role::user, &Message::role), messages.end());
    messages.push_back({Role::user, "."});
    add(model.prompter->render(std::move(conversation)).text);
  } catch (const Error&) {
    log_debug("The chat template refuses a likely next prompt, so fewer snapshots are kept.");
  }
  return lengths;
}

}  // namespace

samovar_sampling usual_sampling(const samovar_model& model) {
  const SamplingOptions& usual = model.usual_request.sampling;
  return {.top_k = usual.top_k,
          .penalty_window = usual.penalty_window,
          .seed = -1,
          .temperature = usual.temperature,
          .top_p = usual.top_p,
          .min_p = usual.min_p,
          .repeat_penalty = usual.repeat_penalty,
          .presence_penalty = usual.presence_penalty,
          .frequency_penalty = usual.frequency_penalty};
}

Request completion_request(const samovar_model& model, const char* prompt, const samovar_reply_options& options) {
  require_generation(model);
  if (options.template_variables != nullptr) refuse("A completion has no template. Leave 'template_variables' NULL.");
  return reply_request(model, model.model.tokenizer().encode(required_text(prompt, "prompt")), "prompt", options);
}

ChatRequest chat_request(const samovar_model& model, std::span<const samovar_message> messages,
                         const samovar_reply_options& options) {
  require_generation(model);
  const PlainLocale locale;
  Conversation conversation = blaming_arguments([&] { return conversation_of(messages, options.template_variables); });
  const ChatPrompt prompt = blaming_arguments([&] { return model.prompter->render(conversation); });
  Request request = reply_request(model, model.model.tokenizer().encode_chat(prompt.text), "messages", options);
  if (model.model.memory().shape.needs_snapshots())
    request.boundaries = likely_partings(model, std::move(conversation), request.prompt);
  return {std::move(request), prompt.start};
}

Request embedding_request(const samovar_model& model, const char* text, std::string_view name) {
  Request request{.prompt = model.model.tokenizer().encode(required_text(text, name))};
  model.check_length(request.prompt, name);
  model.model.check(request);
  return request;
}

}  // namespace samovar::library
