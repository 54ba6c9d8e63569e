// The parser and the reply writer of OpenAI's /v1/completions.
#include <algorithm>

#include "api/choices_writer.h"
#include "api/infill.h"
#include "api/reply_json.h"
#include "api/request_fields.h"
#include "base/utf8.h"

namespace samovar {
namespace {

// A token that is not valid UTF-8 by itself is written as OpenAI writes it, as in "bytes:\xe2\x80".
std::string token_name(std::string_view piece) {
  if (valid_utf8(piece) == piece) return std::string(piece);
  std::string name = "bytes:";
  for (const char byte : piece) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

// The tokens of one `logprobs` object: the echoed prompt, whose first token has no score, and then the generated ones.
struct ListedTokens {
  size_t size() const { return (first ? 1 : 0) + prompt.size() + generated.size(); }
  TokenId id(size_t index) const { return first && index == 0 ? *first : scored(index)->token; }

  // Returns null for the prompt's first token.
  const ScoredToken* scored(size_t index) const {
    if (first && index == 0) return nullptr;
    if (first) --index;
    return index < prompt.size() ? &prompt[index] : &generated[index - prompt.size()];
  }

  std::optional<TokenId> first;
  std::span<const ScoredToken> prompt;
  std::span<const ScoredToken> generated;
};

class CompletionWriter : public ChoicesWriter {
 public:
  CompletionWriter(const Fields& body, const ServedModel& model, const GenerationRequest& request, bool echoes)
      : ChoicesWriter(body, model, {"cmpl-", "text_completion", "text_completion"}),
        is_scored_(request.top_logprobs.has_value()) {
    for (const TextPrompt& prompt : std::get<std::vector<TextPrompt>>(request.input)) {
      Sent fresh{.characters = echoes ? 0 : character_count(prompt.text)};
      if (echoes) fresh.echo = prompt.text;
      if (echoes && !prompt.tokens.empty()) fresh.first_token = prompt.tokens.front();
      sent_.insert(sent_.end(), request.choices, fresh);
    }
  }

 private:
  // How much of one choice has been sent.
  struct Sent {
    std::string echo;  // the echo and its first token are cleared once they are sent
    std::optional<TokenId> first_token;
    size_t scores = 0;
    size_t characters = 0;
  };

  Json chunk_fields(const Delta& delta, const Reply& reply, bool is_needed) override {
    if (delta.progress && is_needed) return {{"text", ""}};
    if (delta.pieces.empty() && !is_needed) return nullptr;
    return unsent(delta.choice, reply, text_in(delta));
  }

  Json complete_fields(size_t index, const Reply& reply) override {
    return unsent(index, reply, reply.choices[index].message.content.text());
  }

  Json unsent(size_t index, const Reply& reply, const std::string& text) {
    Sent& sent = sent_[index];
    Json scores = is_scored_ ? unsent_scores(sent, reply.choices[index], reply.prompt_scores(index)) : Json();
    return {{"text", std::exchange(sent.echo, {}) + text}, {"logprobs", std::move(scores)}};
  }

  // Returns the character offset at which each token begins, and advances `sent.characters` past the tokens.
  std::vector<size_t> offsets_of(const ListedTokens& tokens, Sent& sent) const {
    const Tokenizer& tokenizer = model_.tokenizer();
    std::string_view echo = sent.echo;
    std::vector<size_t> offsets;
    for (size_t i = 0; i < tokens.size(); ++i) {
      const TokenId token = tokens.id(i);
      std::string_view shown = tokenizer.is_control(token) ? "" : tokenizer.piece(token);
      if (!echo.empty()) shown = echo.substr(0, size_at_start_of(echo, token, tokenizer));
      echo.remove_prefix(std::min(shown.size(), echo.size()));
      offsets.push_back(std::exchange(sent.characters, sent.characters + character_count(shown)));
    }
    return offsets;
  }

  std::string name_of(TokenId token) const { return token_name(model_.tokenizer().piece(token)); }

  Json top_logprobs_of(const ScoredToken* token) const {
    if (token == nullptr) return nullptr;
    Json top_tokens = Json::object();
    for (const TokenScore& candidate : token->likeliest())
      top_tokens.emplace(name_of(candidate.token), candidate.logprob);
    top_tokens.emplace(name_of(token->token), token->logprob);
    return top_tokens;
  }

  Json unsent_scores(Sent& sent, const Choice& choice, std::span<const ScoredToken> prompt_scores) {
    ListedTokens tokens{.first = std::exchange(sent.first_token, {})};
    if (tokens.first) tokens.prompt = prompt_scores;
    tokens.generated = std::span(choice.tokens).subspan(std::exchange(sent.scores, choice.tokens.size()));
    const auto logprob_at = [tokens](size_t i) {
      return tokens.scored(i) == nullptr ? Json() : Json(tokens.scored(i)->logprob);
    };
    return {{"tokens", lazy_.list(tokens.size(), [this, tokens](size_t i) { return name_of(tokens.id(i)); })},
            {"token_logprobs", lazy_.list(tokens.size(), logprob_at)},
            {"top_logprobs",
             lazy_.list(tokens.size(), [this, tokens](size_t i) { return top_logprobs_of(tokens.scored(i)); })},
            {"text_offset", lazy_.list(tokens.size(), [all = offsets_of(tokens, sent)](size_t i) { return all[i]; })},
            {"content", scores_of(tokens.generated, model_.tokenizer(), lazy_)}};  // llama-server's shape
  }

  bool is_scored_;
  std::vector<Sent> sent_;
};

}  // namespace

ParsedRequest parse_completion(const Fields& body, const ServedModel& model) {
  GenerationRequest request = read_generation_request(body, model);
  request.choices = read_choice_count(body);
  if (body.integer("best_of", 0).value_or(0) > static_cast<int64_t>(request.choices))
    body.refuse("best_of", "the same as 'n'");
  const Json* logprobs = body.find("logprobs");
  const std::optional<size_t> top_count = read_top_logprobs_count(body);
  if (logprobs != nullptr && !logprobs->is_boolean()) {
    request.top_logprobs = body.integer("logprobs", 0, kMaxTopLogprobs);
  } else if (body.flag("logprobs").value_or(top_count > 0)) {
    request.top_logprobs = top_count.value_or(0);
  }
  const bool echoes = body.flag("echo").value_or(false);
  request.scores_prompt = echoes && request.top_logprobs;
  if (const std::string suffix = body.text("suffix").value_or(""); suffix.empty()) {
    request.input = read_prompts(body, request, model);
  } else {
    set_infill_prompt({.prefix = body.required_text("prompt"), .suffix = suffix}, model, request);
  }
  auto writer = std::make_unique<CompletionWriter>(body, model, request, echoes);
  return {std::move(request), std::move(writer)};
}

}  // namespace samovar
