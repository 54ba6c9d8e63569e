#include "server/service/served_model.h"

#include <algorithm>

#include "base/heap.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/strings.h"
#include "server/service/prompt_length.h"

namespace samovar::server {
namespace {

std::vector<MessageEnd> message_ends_of(const Tokenizer& tokenizer, const MarkedText& prompt,
                                        std::span<const TokenId> tokens, const Conversation& conversation) {
  const std::string_view text = prompt.text;
  std::vector<MessageEnd> ends;
  size_t count = 0;
  size_t bytes = 0;
  const auto end_at = [&](size_t end, const std::string& place) {
    for (; count < tokens.size() && bytes < end; ++count) {
      bytes += size_at_start_of(text.substr(bytes), tokens[count], tokenizer);
    }
    ends.push_back({count, place});
  };
  const std::vector<size_t> byte_ends = find_message_ends(prompt, conversation.messages);
  bool seeks_tools = !conversation.tools.empty();
  for (size_t i = 0; i < byte_ends.size(); ++i) {
    const Message& message = conversation.messages[i];
    const size_t start = std::max(byte_ends[i] - std::min(byte_ends[i], trimmed(message.text).size()), bytes);
    if (seeks_tools && contains(text.substr(bytes, start - bytes), conversation.tools.front().name)) {
      end_at(start, "tools");
      seeks_tools = false;
    }
    end_at(byte_ends[i], message.place);
  }
  return ends;
}

void check_choice(const ToolChoice& choice, const std::vector<Tool>& tools) {
  if (choice.kind == ToolChoice::Kind::required && tools.empty()) {
    fail("tool_choice asks for a call, but the request has no tool that this server can offer.");
  }
  std::set<std::string_view> names;
  for (const Tool& tool : tools) names.insert(tool.name);
  for (const std::string& name : choice.names) {
    if (names.contains(name)) continue;
    throw HttpError(400, fmt::format("tool_choice names '{}', which is not among the tools.", name),
                    "tool_choice names a tool that is not among the tools.");
  }
}

bool template_shows_names(const Prompter& prompter) {
  try {
    return contains(prompter.render({{{.role = Role::user, .text = "Hello", .name = "NAME_OF_USER"}}}).text.text,
                    "NAME_OF_USER");
  } catch (const Error&) {
    return false;
  }
}

// A grammar's errors quote the client's source.
template <class Compiler>
std::shared_ptr<const Grammar> compile_grammar(Compiler compile, PreparedJob& prepared) {
  try {
    std::shared_ptr<const Grammar> grammar = compile();
    if (grammar) prepared.loosened_keywords = grammar->loosened();
    return grammar;
  } catch (const Error& error) {
    throw HttpError(400, error.what(), "Its grammar, pattern or schema is not valid, or cannot be enforced.");
  }
}

}  // namespace

size_t size_at_start_of(std::string_view text, TokenId token, const Tokenizer& tokenizer) {
  const std::string_view piece = tokenizer.piece(token);
  if (text.starts_with(piece)) return piece.size();
  return tokenizer.is_control(token) ? 0 : std::min(piece.size() - (piece.starts_with(' ') ? 1 : 0), text.size());
}

PromptTooLong::PromptTooLong(size_t prompt_tokens, size_t context_tokens)
    : HttpError(
          400,
          fmt::format("The request exceeds the available context size. This model's maximum context length "
                      "is {} tokens, but the prompt has {} tokens. Shorten it, or start the server with a larger -c.",
                      context_tokens, prompt_tokens)),
      tokens(prompt_tokens),
      context(context_tokens) {}

ServedModel::ServedModel(const Model& model, ChatTemplate chat_template, ModelDefaults defaults)
    : model_(model),
      defaults_(std::move(defaults)),
      renderer_(std::move(chat_template), defaults_.reasoning, defaults_.template_variables),
      shows_names_(template_shows_names(prompter())) {
  for (size_t i = 0; i < tokenizer().size(); ++i) {
    const auto token = id_at<TokenId>(i);
    if (!tokenizer().is_control(token) || tokenizer().ends_generation(token)) continue;
    if (prompter().traits().syntax.uses(tokenizer().piece(token))) markers_.push_back(token);
  }
}

const TokenTrie& ServedModel::trie() const {
  const HeapLimit none;  // it outlasts the request that first needs it
  std::call_once(trie_made_, [this] { trie_.emplace(tokenizer()); });
  return *trie_;
}

// A turn covers compiling the grammar, or one choice's first mask.
std::optional<Turnstile::Turn> ServedModel::await_grammar_turn(const Order& order) const {
  if (!order.may_have_grammar()) return std::nullopt;
  return std::make_optional<Turnstile::Turn>(grammar_work_, order.request.owner.tenant);
}

// A template's error may quote the conversation, after the template's name and the line.
ChatPrompt ServedModel::render(const Chat& chat) const {
  try {
    return renderer_.render(chat);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    throw HttpError(400, error.what(),
                    fmt::format("The chat template refuses the conversation: {}", text.substr(0, text.find(": "))));
  }
}

size_t ServedModel::room_for_prompt(const Order& order) const {
  constexpr size_t kLeastShareOfReply = 8;
  return model_.context() - std::min(order.request.max_tokens, divide_up(model_.context(), kLeastShareOfReply));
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

Generation::Setup ServedModel::setup_for(const Order& order, std::vector<TokenId> prompt, size_t choice) const {
  if (prompt.size() > model_.context()) throw PromptTooLong(prompt.size(), model_.context());
  // An agent compacts only when it is refused, so an empty reply would leave it stuck.
  if (prompt.size() == model_.context() && order.request.max_tokens > 0 && !order.request.shift_keeping)
    throw PromptTooLong(prompt.size() + 1, model_.context());
  Request request = order.request;
  request.prompt = std::move(prompt);
  request.choice = choice;
  if (choice > 0) request.reuses_cache = true;
  if (order.scores_prompt && choice == 0) request.logits_from = 0;
  if (std::optional<size_t>& keep = request.shift_keeping) {
    keep = std::max<size_t>(std::min({*keep, request.prompt.size(), model_.context() / 2}), 1);
  }
  model_.check(request);
  std::optional<TokenLimiter> limiter;
  if (order.token_limits) limiter.emplace(order.token_limits, request.stop_tokens, model_.plan().vocabulary_size());
  return {.request = std::move(request),
          .stop_texts = order.stop_texts,
          .markers = order.shown_tokens,
          .top_logprobs = order.top_logprobs,
          .limiter = std::move(limiter),
          .line_limits = order.line_limits,
          .keeps_stop_text = order.keeps_stop_text,
          .hides_reasoning = order.hides_reasoning,
          .shows_control_tokens = order.shows_control_tokens};
}

void ServedModel::prepare_texts(const Order& order, PreparedJob& prepared) const {
  const std::shared_ptr<const Grammar> grammar = compile_grammar(
      [&] {
        const auto turn = await_grammar_turn(order);
        return order.format ? answer_grammar(*order.format) : nullptr;
      },
      prepared);
  for (const TextPrompt& prompt : std::get<std::vector<TextPrompt>>(order.input)) {
    for (size_t choice = 0; choice < order.choices; ++choice) {
      const auto turn = await_grammar_turn(order);
      Generation::Setup setup = setup_for(order, prompt.tokens, choice);
      if (grammar) setup.filter.emplace(grammar, trie(), TokenFilter::SpecialTokens{order.request.stop_tokens});
      prepared.job->add_choice(tokenizer(), std::move(setup));
      prepared.reply.choices.push_back({prompt.tokens.size()});
    }
  }
  // Each prompt's last token is always computed.
  const size_t prompt_count = std::get<std::vector<TextPrompt>>(order.input).size();
  prepared.reply.message_ends = {{prepared.reply.usage().prompt_tokens - prompt_count, "prompt"}};
}

void ServedModel::prepare_chat(const Order& order, PreparedJob& prepared) const {
  const Chat& chat = std::get<Chat>(order.input);
  check_choice(chat.choice, order.callable_tools);
  const TemplateTraits& traits = prompter().traits();
  const ReasoningOptions reasoning = renderer_.reasoning_of(chat);
  const ChatPrompt prompt = render(chat);
  if (order.prompt_cut.most_tokens == SIZE_MAX) refuse_if_far_too_long(prompt.text.text, "the prompt", *this);
  std::vector<TokenId> tokens = tokenizer().encode_chat(prompt.text);
  const std::span<const Tool> tools = prepared.job->keep(
      chat.choice.kind == ToolChoice::Kind::none && order.callable_tools.empty() ? chat.conversation.tools
                                                                                 : order.callable_tools);
  prepared.reply.message_ends = message_ends_of(tokenizer(), prompt.text, tokens, chat.conversation);
  if (order.prompt_cut.apply(tokens)) prepared.reply.message_ends = {{tokens.size() - 1, "prompt"}};
  prepared.reply.begins_with_reasoning = prompt.start == ReplyStart::in_reasoning && reasoning.budget > 0 &&
                                         !reasoning.is_inline && !order.hides_reasoning;

  // A client's own grammar describes the reply from its first byte, unless the prompt has begun the reasoning.
  const bool is_own_grammar = order.format && order.format->kind != AnswerFormat::Kind::json_schema;
  ReplyRules rules{.syntax = traits.syntax,
                   .opens_answer = prompt.start != ReplyStart::in_answer,
                   .tools = tools,
                   .choice = chat.choice,
                   .format = order.format};
  if (traits.reasons && !prompt.reasoning_is_over && reasoning.budget > 0 && !is_own_grammar)
    rules.reasoning = ReplyRules::Reasoning::optional;
  if (prompt.start == ReplyStart::in_reasoning) rules.reasoning = ReplyRules::Reasoning::open;
  const std::shared_ptr<const Grammar> grammar = compile_grammar(
      [&] {
        const auto turn = await_grammar_turn(order);
        return reply_grammar(rules);
      },
      prepared);

  for (size_t choice = 0; choice < order.choices; ++choice) {
    const auto turn = await_grammar_turn(order);
    Generation::Setup setup = setup_for(order, tokens, choice);
    for (const MessageEnd& end : prepared.reply.message_ends) setup.request.boundaries.push_back(end.tokens);
    setup.turn_ends = prompter().chat_template().stop_texts();
    setup.turn_ends.emplace_back(traits.syntax.calls->turn_end);
    setup.reading = {.syntax = traits.syntax,
                     .tools = chat.choice.kind == ToolChoice::Kind::none ? std::span<const Tool>() : tools,
                     .start = prompt.start,
                     .inlines_reasoning = reasoning.is_inline,
                     .answer_is_verbatim = order.format && chat.choice.kind != ToolChoice::Kind::required,
                     .follows_grammar = grammar != nullptr,
                     .takes_one_call = !chat.choice.parallel};
    setup.markers.insert(setup.markers.end(), markers_.begin(), markers_.end());
    setup.drops_first_space = tokenizer().adds_space_prefix() && prompt.start != ReplyStart::in_answer && !grammar;
    setup.stops_after_call = !chat.choice.parallel;
    setup.budget = budget_of(reasoning, order.budget_message);
    if (grammar) setup.filter.emplace(grammar, trie(), TokenFilter::SpecialTokens{order.request.stop_tokens, markers_});
    if (grammar && chat.choice.kind != ToolChoice::Kind::required && !setup.filter->accept(prompt.begun)) {
      fail("The last message is the assistant's and would be continued, but it does not begin as the format demands.");
    }
    prepared.job->add_choice(tokenizer(), std::move(setup));
    prepared.reply.choices.push_back({tokens.size()});
  }
}

PreparedJob ServedModel::prepare(const Order& order) const {
  PreparedJob prepared{std::make_shared<Job>(order.request.owner.tenant), {.choices_per_prompt = order.choices}};
  std::holds_alternative<Chat>(order.input) ? prepare_chat(order, prepared) : prepare_texts(order, prepared);
  return prepared;
}

std::shared_ptr<Job> ServedModel::prepare(const PoolingOrder& order, size_t first, size_t count) const {
  auto job = std::make_shared<Job>(order.request.owner.tenant);
  for (const PoolingInput& input : std::span(order.inputs).subspan(first, count)) {
    Request request = order.request;
    request.prompt = input.tokens;
    request.second_segment = input.second_segment;
    job->add_input(std::move(request), model_.pooling().value());
  }
  return job;
}

std::vector<TokenId> ServedModel::foresee_next_turn(const Chat& chat, Message reply) const {
  try {
    Request request{.prompt = tokenizer().encode_chat(renderer_.render_next_turn(chat, std::move(reply)))};
    model_.check(request);
    return std::move(request.prompt);
  } catch (const Error&) {
    log_debug("A next turn is not pre-encoded: it does not fit the context, or the template refuses it.");
    return {};
  }
}

}  // namespace samovar::server
