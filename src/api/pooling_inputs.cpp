#include "api/pooling_inputs.h"

#include <algorithm>

#include "api/request_fields.h"
#include "base/remedy.h"
#include "base/strings.h"
#include "service/prompt_length.h"

namespace samovar {
namespace {

using TokenSpan = std::span<const TokenId>;

// Returns whether the field asks to drop the start and not the end, or nothing if the field is absent.
std::optional<bool> read_dropped_side(const Fields& body, std::string_view key) {
  const std::optional<std::string> text = body.text(key);
  if (!text) return {};
  const std::string side = lower_cased(*text);
  if (side == "left" || side == "start") return true;
  if (side != "right" && side != "end") body.refuse(key, "'right' or 'end' to drop the end, or 'left' or 'start'");
  return false;
}

// As in vLLM, 0 means no limit.
std::optional<size_t> read_text_limit(const Fields& body, std::string_view key) {
  const auto limit = static_cast<size_t>(body.integer(key, 0).value_or(0));
  return limit == 0 ? std::nullopt : std::optional(limit);
}

// `min_tokens` is the smallest limit allowed: the model's special tokens, and one token of each text.
Truncation read_truncation(const Fields& body, const ServedModel& model, size_t min_tokens) {
  Truncation truncation{.max_tokens = model.model().context()};
  if (!body.holds_text("truncate")) {
    truncation.is_allowed = body.flag("truncate").value_or(false);
  } else if (lower_cased(body.required_text("truncate")) != "none") {
    truncation.is_allowed = true;
    truncation.drops_start = read_dropped_side(body, "truncate") == true;
  }
  if (body.flag("truncation") == true) truncation.is_allowed = true;
  if (const std::optional<int64_t> most = body.integer("truncate_prompt_tokens", -1)) {
    if (*most != -1 && static_cast<size_t>(*most) < min_tokens)
      body.refuse("truncate_prompt_tokens", fmt::format("{} or more, or -1 for the model's context", min_tokens));
    if (*most != -1) truncation.max_tokens = std::min(truncation.max_tokens, static_cast<size_t>(*most));
    truncation.is_allowed = true;
  }
  for (const char* key : {"truncation_direction", "truncation_side"})
    truncation.drops_start = read_dropped_side(body, key).value_or(truncation.drops_start);
  return truncation;
}

size_t size_of_empty_pair(const Tokenizer& tokenizer) { return tokenizer.join_pair({}, {}).tokens.size(); }

TokenSpan shortened(TokenSpan text, size_t most, const Truncation& truncation) {
  const size_t size = std::min(text.size(), most);
  return truncation.drops_start ? text.last(size) : text.first(size);
}

void append_tokens(std::vector<TokenId>& tokens, TokenSpan more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

TokenId read_id_to_embed(const Json& value, const std::string& place, const ServedModel& model) {
  try {
    return read_token(value, place, model);
  } catch (const Error& error) {
    if (!value.is_number_unsigned()) throw;
    fail(
        "{} If these are the ids of OpenAI's tokenizer, send text: in LangChain, set check_embedding_ctx_length=False.",
        error.what());
  }
}

// An input that begins with text is wrapped in the model's special tokens, such as [CLS] and [SEP]. An input that
// begins with a token id is used as it is.
std::vector<TokenId> read_mixed_input(const Json& value, const std::string& place, bool adds_special,
                                      const ServedModel& model) {
  if (!value.is_string() && !value.is_array()) fail("'{}' must be a string or a list of token ids.", place);
  const Tokenizer& tokenizer = model.tokenizer();
  const bool adds_special_tokens = adds_special && !value.empty() && value.front().is_string();
  std::vector<TokenId> tokens;
  if (adds_special_tokens) append_tokens(tokens, tokenizer.opening());
  for (const Json& part : value) {  // iterating over a string yields the string itself
    if (part.is_string()) {
      append_tokens(tokens, tokenizer.encode(part.get_ref<const std::string&>(), {.add_special = false}));
    } else {
      tokens.push_back(read_id_to_embed(part, place, model));
    }
  }
  if (adds_special_tokens) append_tokens(tokens, tokenizer.closing());
  return tokens;
}

// Truncates the text between the special tokens. Token ids from the client may or may not include those, so it checks.
std::vector<TokenId> cut_between_special_tokens(TokenSpan tokens, const Truncation& truncation,
                                                const Tokenizer& tokenizer) {
  TokenSpan opening = tokenizer.opening();
  if (!std::ranges::equal(tokens.first(std::min(opening.size(), tokens.size())), opening)) opening = {};
  TokenSpan text = tokens.subspan(opening.size());
  TokenSpan closing = tokenizer.closing();
  if (!std::ranges::equal(text.last(std::min(closing.size(), text.size())), closing)) closing = {};
  text = text.first(text.size() - closing.size());

  const size_t room = truncation.max_tokens - std::min(opening.size() + closing.size(), truncation.max_tokens);
  std::vector<TokenId> cut;
  for (const TokenSpan part : {opening, shortened(text, room, truncation), closing}) append_tokens(cut, part);
  return cut;
}

// The default strategy of transformers, "longest_first": the longer text is cut first, and then both equally.
void shorten_longest_first(TokenSpan& query, TokenSpan& document, size_t room, const Truncation& truncation) {
  TokenSpan& shorter = query.size() <= document.size() ? query : document;
  TokenSpan& longer = query.size() <= document.size() ? document : query;
  shorter = shortened(shorter, room / 2, truncation);
  longer = shortened(longer, room - shorter.size(), truncation);
}

// Cuts `text` to the room that `other` leaves. If that is none, `text` stays whole, so the pair is refused as too long.
void shorten_beside(TokenSpan& text, TokenSpan other, size_t room, const Truncation& truncation) {
  if (other.size() < room) text = shortened(text, room - other.size(), truncation);
}

void check_fit(const std::vector<TokenId>& tokens, const std::string& subject, const Model& model) {
  if (tokens.empty()) fail("{} has no tokens, so there is nothing to embed. Leave it out.", subject);
  if (tokens.size() > model.context()) {
    throw PromptTooLong(
        {tokens.size(), model.context()},
        fmt::format(
            "The input is too large. This model's maximum context length is {} tokens, but {} has {} tokens. Split it, "
            "or send \"truncate\": true to have it cut{}.",
            model.context(), subject, tokens.size(),
            model.context_is_at_limit()
                ? ""
                : remedy(", or start the server with a larger -c", ", or load the model with a larger 'context'")));
  }
  model.check({.prompt = tokens});
}

}  // namespace

Truncation Truncation::of_inputs(const Fields& body, const ServedModel& model) {
  return read_truncation(body, model, model.tokenizer().opening().size() + model.tokenizer().closing().size() + 1);
}

Truncation Truncation::of_pairs(const Fields& body, const ServedModel& model) {
  Truncation truncation = read_truncation(body, model, size_of_empty_pair(model.tokenizer()) + 2);
  truncation.most_of_query = read_text_limit(body, "max_tokens_per_query");
  truncation.most_of_document = read_text_limit(body, "max_tokens_per_doc");
  if (const std::optional<int64_t> chunks = body.integer("max_chunks_per_doc", 1)) {
    if (*chunks > 1) body.refuse("max_chunks_per_doc", "1, since a document is scored in one piece. Split it first");
    truncation.most_of_document = truncation.most_of_document.value_or(SIZE_MAX);
  }
  return truncation;
}

FittedInput fit_input(const Json& value, const std::string& place, bool adds_special, const Truncation& truncation,
                      const ServedModel& model) {
  if (value.is_string() && !truncation.is_allowed)
    refuse_if_far_too_long(value.get_ref<const std::string&>(), fmt::format("'{}'", place), model);
  std::vector<TokenId> tokens = read_mixed_input(value, place, adds_special, model);
  const bool is_cut = truncation.is_allowed && tokens.size() > truncation.max_tokens;
  if (is_cut) tokens = cut_between_special_tokens(tokens, truncation, model.tokenizer());
  check_fit(tokens, fmt::format("'{}'", place), model.model());
  return {{std::move(tokens)}, is_cut};
}

FittedInput fit_pair(TokenSpan query, std::string_view document, const std::string& place, const Truncation& truncation,
                     const ServedModel& model) {
  const Tokenizer& tokenizer = model.tokenizer();
  if (!truncation.is_allowed && !truncation.most_of_document)
    refuse_if_far_too_long(document, fmt::format("'{}'", place), model);
  const std::vector<TokenId> whole_document = tokenizer.encode(document, {.add_special = false});
  TokenSpan first = shortened(query, truncation.most_of_query.value_or(SIZE_MAX), truncation);
  TokenSpan second = shortened(whole_document, truncation.most_of_document.value_or(SIZE_MAX), truncation);
  const size_t room = truncation.max_tokens - std::min(size_of_empty_pair(tokenizer), truncation.max_tokens);
  if (truncation.is_allowed || (truncation.most_of_query && truncation.most_of_document)) {
    shorten_longest_first(first, second, room, truncation);
  } else if (truncation.most_of_document) {
    shorten_beside(second, first, room, truncation);
  } else if (truncation.most_of_query) {
    shorten_beside(first, second, room, truncation);
  }
  auto [tokens, second_segment] = tokenizer.join_pair(first, second);
  check_fit(tokens, fmt::format("'{}' with the query", place), model.model());
  return {{std::move(tokens), second_segment}, first.size() < query.size() || second.size() < whole_document.size()};
}

}  // namespace samovar
