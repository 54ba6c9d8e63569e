#include "service/served_model.h"

#include <algorithm>

#include "base/heap.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/remedy.h"
#include "base/strings.h"
#include "service/picture_prompt.h"
#include "service/prompt_length.h"
#include "text/chat/picture_rendering.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

// Turns an offset in the text with marks into one in `encoded.text`.
size_t offset_after_pictures(const TextPrompt& encoded, size_t offset) {
  const auto next = std::ranges::upper_bound(encoded.pictures, offset, {}, &PromptPicture::mark_end);
  return next == encoded.pictures.begin() ? offset : offset - std::prev(next)->mark_end + std::prev(next)->text_end;
}

// Where each message ends in the prompt, in tokens. The listing of tools counts as a message of its own.
std::vector<MessageEnd> message_ends_of(const Tokenizer& tokenizer, const MarkedText& prompt, const TextPrompt& encoded,
                                        const Conversation& conversation) {
  const std::string_view text = encoded.pictures.empty() ? prompt.text : encoded.text;
  const std::vector<TokenId>& tokens = encoded.tokens;
  std::vector<MessageEnd> ends;
  size_t count = 0;
  size_t bytes = 0;
  const auto end_at = [&](size_t end, const std::string& place) {
    for (; count < tokens.size() && (bytes < end || is_media_token(tokens[count])); ++count) {
      bytes += size_at_start_of(text.substr(bytes), tokens[count], tokenizer);
    }
    ends.push_back({count, place});
  };
  const std::vector<size_t> byte_ends = find_message_ends(prompt, conversation);
  bool seeks_tools = !conversation.tools.empty();
  for (size_t i = 0; i < byte_ends.size(); ++i) {
    const Message& message = conversation.messages[i];
    const size_t size = std::min(byte_ends[i], trimmed(message.content.text()).size());
    const size_t start = std::max(offset_after_pictures(encoded, byte_ends[i] - size), bytes);
    if (seeks_tools && contains(text.substr(bytes, start - bytes), conversation.tools.front().name)) {
      end_at(start, "tools");
      seeks_tools = false;
    }
    end_at(offset_after_pictures(encoded, byte_ends[i]), message.place);
  }
  return ends;
}

void check_choice(const ToolChoice& choice, const std::vector<Tool>& tools) {
  if (choice.kind == ToolChoice::Kind::required && tools.empty()) {
    fail("tool_choice asks for a call, but the request has no tool that samovar can offer.");
  }
  std::set<std::string_view> names;
  for (const Tool& tool : tools) names.insert(tool.name);
  for (const std::string& name : choice.names) {
    if (names.contains(name)) continue;
    throw RequestError(RequestError::Kind::invalid,
                       fmt::format("tool_choice names '{}', which is not among the tools.", name),
                       "tool_choice names a tool that is not among the tools.");
  }
}

PromptTooLong prompt_too_long(size_t tokens, size_t context) {
  return {{tokens, context},
          fmt::format("The request exceeds the available context size. This model's maximum context length is {} "
                      "tokens, but the prompt has {} tokens. Shorten it, or {}.",
                      context, tokens,
                      remedy("start the server with a larger -c", "load the model with a larger 'context'"))};
}

bool template_shows_names(const Prompter& prompter) {
  try {
    return contains(prompter.render({{{.role = Role::user, .content = "Hello", .name = "NAME_OF_USER"}}}).text.text,
                    "NAME_OF_USER");
  } catch (const Error&) {
    return false;
  }
}

// A grammar's errors quote the client's source, so the log gets a neutral reason instead.
template <class Compiler>
std::shared_ptr<const Grammar> compile_grammar(Compiler compile, PreparedJob& prepared) {
  try {
    std::shared_ptr<const Grammar> grammar = compile();
    if (grammar) prepared.adjustments.loosened_keywords = grammar->loosened();
    return grammar;
  } catch (const Error& error) {
    throw RequestError(RequestError::Kind::invalid, error.what(),
                       "Its grammar, pattern or schema is not valid, or cannot be enforced.");
  }
}

}  // namespace

size_t size_at_start_of(std::string_view text, TokenId token, const Tokenizer& tokenizer) {
  const std::string_view piece = tokenizer.piece(token);
  if (text.starts_with(piece)) return piece.size();
  return tokenizer.is_control(token) ? 0 : std::min(piece.size() - (piece.starts_with(' ') ? 1 : 0), text.size());
}

ServedModel::ServedModel(const Model& model, ChatTemplate chat_template, ModelDefaults defaults)
    : model_(model),
      defaults_(std::move(defaults)),
      renderer_(Prompter(std::move(chat_template), model.vision() != nullptr ? model.vision()->placeholder : ""),
                defaults_.reasoning, defaults_.template_variables),
      shows_names_(template_shows_names(prompter())) {
  for (size_t i = 0; i < tokenizer().size(); ++i) {
    const auto token = id_at<TokenId>(i);
    if (!tokenizer().is_control(token) || tokenizer().ends_generation(token)) continue;
    if (prompter().traits().syntax.uses(tokenizer().piece(token))) markers_.push_back(token);
  }
}

GenerationRequest ServedModel::new_request() const {
  return {.params = defaults_.params,
          .stop_texts = defaults_.stop_texts,
          .pre_encodes = defaults_.pre_encodes,
          .budget_message = defaults_.reasoning_budget_message,
          .shows_control_tokens = defaults_.shows_control_tokens};
}

Chat ServedModel::new_chat() const { return {.reasoning = {.is_inline = defaults_.reasoning.is_inline}}; }

std::vector<TokenId> ServedModel::opening_of(Chat chat) const {
  std::vector<Message>& messages = chat.conversation.messages;
  messages.erase(std::ranges::find_if_not(messages, instructs), messages.end());
  const auto with_first_message = [&](const char* text) {
    Chat trial = chat;
    trial.conversation.messages.push_back({Role::user, text});
    return tokenizer().encode_chat(render(trial).text);
  };
  std::vector<TokenId> tokens = with_first_message("a");
  tokens.resize(common_length(tokens, with_first_message("b")));
  return tokens;
}

const TokenTrie& ServedModel::trie() const {
  const HeapLimit none;  // the trie outlives the request that first needs it
  std::call_once(trie_made_, [this] { trie_.emplace(tokenizer()); });
  return *trie_;
}

// One permit covers compiling a grammar, or computing one choice's first mask.
std::optional<TenantSemaphore::Permit> ServedModel::await_grammar_permit(const GenerationRequest& request) const {
  if (!request.may_have_grammar()) return std::nullopt;
  return std::make_optional<TenantSemaphore::Permit>(grammar_work_, request.params.owner.tenant);
}

// A template's error may quote the conversation, so only the template's name and the line go into the log's reason.
ChatPrompt ServedModel::render(const Chat& chat) const {
  try {
    ChatPrompt prompt = renderer_.render(chat);
    require_all_pictures(prompt.text, chat.conversation);
    return prompt;
  } catch (const Error& error) {
    const std::string_view text = error.what();
    throw RequestError(RequestError::Kind::invalid, error.what(),
                       fmt::format("The chat template refuses the conversation: {}", text.substr(0, text.find(": "))));
  }
}

TextPrompt ServedModel::encode(const Chat& chat) const {
  return encode_prompt(render(chat).text, chat.conversation.pictures, model_);
}

size_t ServedModel::room_for_prompt(const GenerationRequest& request) const {
  // The reply gets an eighth of the context, or `max_tokens` if that is less.
  constexpr size_t kReplyShareDivisor = 8;
  return model_.context() - std::min(request.params.max_tokens, divide_up(model_.context(), kReplyShareDivisor));
}

ReasoningBudget ServedModel::budget_of(const ReasoningOptions& reasoning, const std::string& message) const {
  if (reasoning.budget == SIZE_MAX) return {};
  const ReasoningSyntax& syntax = *prompter().traits().syntax.reasoning;
  const std::string close = fmt::format("{}{}", syntax.close, syntax.after_close);
  std::vector<TokenId> first_close =
      tokenizer().encode(reasoning.budget > 0 ? message : "", {.add_special = false, .parse_special = false});
  std::ranges::copy(tokenizer().encode(close, {.add_special = false}), std::back_inserter(first_close));
  return {reasoning.budget, std::move(first_close),
          tokenizer().encode(close + std::string(syntax.answer_open), {.add_special = false})};
}

Generation::Setup ServedModel::setup_for(const GenerationRequest& request, const TextPrompt& prompt,
                                         size_t choice) const {
  const size_t length = prompt.tokens.size();
  if (length > model_.context()) throw prompt_too_long(length, model_.context());
  // A prompt that fills the context is refused too. An agent compacts its history only when it is refused, so an empty
  // reply would leave it stuck.
  if (length == model_.context() && request.params.max_tokens > 0 && !request.params.shift_keep_tokens)
    throw prompt_too_long(length + 1, model_.context());
  Request params = request.params;
  params.prompt = prompt.tokens;
  params.media = prompt.media();
  // Another question about the same picture resumes there.
  if (!prompt.pictures.empty()) params.boundaries.push_back(prompt.pictures.back().end_token);
  params.choice = choice;
  if (choice > 0) params.reuses_cache = true;
  if (request.scores_prompt && choice == 0) params.logits_from = 0;
  if (std::optional<size_t>& keep = params.shift_keep_tokens) {
    keep = std::max<size_t>(std::min(*keep, params.prompt.size()), 1);
  }
  model_.check(params);
  if (choice == 0) picture_check_.require_decodable(prompt.pictures, params.owner);
  std::optional<TokenLimiter> limiter;
  if (request.token_limits) limiter.emplace(request.token_limits, params.stop_tokens, model_.plan().vocabulary_size());
  return {.request = std::move(params),
          .stop_texts = request.stop_texts,
          .markers = request.shown_tokens,
          .top_logprobs = request.top_logprobs,
          .limiter = std::move(limiter),
          .line_limits = request.line_limits,
          .keeps_stop_text = request.keeps_stop_text,
          .hides_reasoning = request.hides_reasoning,
          .shows_control_tokens = request.shows_control_tokens};
}

void ServedModel::prepare_texts(const GenerationRequest& request, PreparedJob& prepared) const {
  const std::shared_ptr<const Grammar> grammar = compile_grammar(
      [&] {
        const auto permit = await_grammar_permit(request);
        return request.format ? answer_grammar(*request.format) : nullptr;
      },
      prepared);
  for (const TextPrompt& prompt : std::get<std::vector<TextPrompt>>(request.input)) {
    for (size_t choice = 0; choice < request.choices; ++choice) {
      const auto permit = await_grammar_permit(request);
      Generation::Setup setup = setup_for(request, prompt, choice);
      if (grammar) setup.filter.emplace(grammar, trie(), TokenFilter::SpecialTokens{request.params.stop_tokens});
      prepared.job->add_choice(tokenizer(), std::move(setup));
      prepared.reply.choices.push_back({prompt.tokens.size()});
    }
  }
  // Each prompt's last token is always computed.
  const size_t prompt_count = std::get<std::vector<TextPrompt>>(request.input).size();
  prepared.reply.message_ends = {{prepared.reply.usage().prompt_tokens - prompt_count, "prompt"}};
}

void ServedModel::prepare_chat(const GenerationRequest& request, PreparedJob& prepared) const {
  const Chat& chat = std::get<Chat>(request.input);
  check_choice(chat.choice, request.callable_tools);
  const TemplateTraits& traits = prompter().traits();
  const ReasoningOptions reasoning = renderer_.reasoning_of(chat);
  const ChatPrompt prompt = render(chat);
  if (request.prompt_cut.max_tokens == SIZE_MAX) refuse_if_far_too_long(prompt.text.text, "the prompt", *this);
  TextPrompt encoded = encode_prompt(prompt.text, chat.conversation.pictures, model_);
  const std::span<const Tool> tools = prepared.job->own_tools(
      chat.choice.kind == ToolChoice::Kind::none && request.callable_tools.empty() ? chat.conversation.tools
                                                                                   : request.callable_tools);
  prepared.reply.message_ends = message_ends_of(tokenizer(), prompt.text, encoded, chat.conversation);
  request.prompt_cut.apply(encoded);
  if (encoded.is_cut) prepared.reply.message_ends = {{encoded.tokens.size() - 1, "prompt"}};
  prepared.reply.begins_with_reasoning = prompt.start == ReplyStart::in_reasoning && reasoning.budget > 0 &&
                                         !reasoning.is_inline && !request.hides_reasoning;

  // A client's own grammar describes the reply from its first byte, unless the prompt has begun the reasoning.
  const bool is_own_grammar = request.format && request.format->kind != AnswerFormat::Kind::json_schema;
  ReplyRules rules{.syntax = traits.syntax,
                   .opens_answer = prompt.start != ReplyStart::in_answer,
                   .tools = tools,
                   .choice = chat.choice,
                   .format = request.format};
  if (traits.reasons && !prompt.reasoning_is_over && reasoning.budget > 0 && !is_own_grammar)
    rules.reasoning = ReplyRules::Reasoning::optional;
  if (prompt.start == ReplyStart::in_reasoning) rules.reasoning = ReplyRules::Reasoning::open;
  const std::shared_ptr<const Grammar> grammar = compile_grammar(
      [&] {
        const auto permit = await_grammar_permit(request);
        return reply_grammar(rules);
      },
      prepared);

  for (size_t choice = 0; choice < request.choices; ++choice) {
    const auto permit = await_grammar_permit(request);
    Generation::Setup setup = setup_for(request, encoded, choice);
    for (const MessageEnd& end : prepared.reply.message_ends) setup.request.boundaries.push_back(end.tokens);
    setup.turn_ends = prompter().chat_template().stop_texts();
    setup.turn_ends.emplace_back(traits.syntax.calls->turn_end);
    setup.reader_options = {.syntax = traits.syntax,
                            .tools = chat.choice.kind == ToolChoice::Kind::none ? std::span<const Tool>() : tools,
                            .start = prompt.start,
                            .inlines_reasoning = reasoning.is_inline,
                            .answer_is_verbatim = request.format && chat.choice.kind != ToolChoice::Kind::required,
                            .follows_grammar = grammar != nullptr,
                            .takes_one_call = !chat.choice.parallel};
    setup.markers.insert(setup.markers.end(), markers_.begin(), markers_.end());
    setup.drops_first_space = tokenizer().adds_space_prefix() && prompt.start != ReplyStart::in_answer && !grammar;
    setup.stops_after_call = !chat.choice.parallel;
    setup.budget = budget_of(reasoning, request.budget_message);
    if (grammar)
      setup.filter.emplace(grammar, trie(), TokenFilter::SpecialTokens{request.params.stop_tokens, markers_});
    if (grammar && chat.choice.kind != ToolChoice::Kind::required && !setup.filter->accept(prompt.answer_prefix)) {
      fail("The last message is the assistant's and would be continued, but it does not begin as the format demands.");
    }
    prepared.job->add_choice(tokenizer(), std::move(setup));
    prepared.reply.choices.push_back({encoded.tokens.size()});
  }
}

PreparedJob ServedModel::prepare(const GenerationRequest& request) const {
  PreparedJob prepared{std::make_shared<Job>(request.params.owner.tenant), {.choices_per_prompt = request.choices}};
  if (std::holds_alternative<Chat>(request.input)) {
    prepare_chat(request, prepared);
  } else {
    prepare_texts(request, prepared);
  }
  return prepared;
}

std::shared_ptr<Job> ServedModel::prepare(const EmbeddingRequest& request, size_t first, size_t count) const {
  auto job = std::make_shared<Job>(request.params.owner.tenant);
  for (const PoolingInput& input : std::span(request.inputs).subspan(first, count)) {
    Request params = request.params;
    params.prompt = input.tokens;
    params.second_segment = input.second_segment;
    job->add_input(std::move(params), model_.pooling().value());
  }
  return job;
}

TextPrompt ServedModel::predict_next_prompt(const Chat& chat, Message reply) const {
  try {
    TextPrompt next =
        encode_prompt(renderer_.render_next_turn(chat, std::move(reply)), chat.conversation.pictures, model_);
    model_.check({.prompt = next.tokens, .media = next.media()});
    return next;
  } catch (const Error&) {
    log_debug("A next turn is not pre-encoded: it does not fit the context, or the template refuses it.");
    return {};
  }
}

}  // namespace samovar
