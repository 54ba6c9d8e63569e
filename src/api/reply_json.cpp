#include "api/reply_json.h"

namespace samovar {
namespace {

Json score_of(const TokenScore& score, const Tokenizer& tokenizer) {
  const std::string_view piece = tokenizer.piece(score.token);
  return {{"id", score.token}, {"token", piece}, {"bytes", bytes_of(piece)}, {"logprob", score.logprob}};
}

}  // namespace

Json timings_of(const Reply& reply) {
  const Usage usage = reply.usage();
  Json timings{{"cache_n", usage.cached_tokens}, {"cache_disk_n", usage.restored_tokens}};
  // `timed` is the count for the rates. It excludes each choice's first token, which the prefill produces.
  const auto add = [&](const std::string& name, size_t count, size_t timed, double seconds) {
    const bool has_rate = timed > 0 && seconds > 0;
    timings[name + "_n"] = count;
    timings[name + "_ms"] = 1000 * seconds;
    timings[name + "_per_token_ms"] = has_rate ? 1000 * seconds / static_cast<double>(timed) : 0;
    timings[name + "_per_second"] = has_rate ? static_cast<double>(timed) / seconds : 0;
  };
  const size_t computed = usage.prompt_tokens - usage.cached_tokens;
  add("prompt", computed, computed, usage.prompt_seconds);
  add("predicted", usage.generated_tokens,
      usage.generated_tokens - std::min(usage.generated_tokens, reply.choices.size()), usage.generation_seconds);
  timings["draft_n"] = usage.drafted_tokens;
  timings["draft_n_accepted"] = usage.accepted_tokens;
  const std::string place = reply.cache_miss_at();
  timings["cache_miss_at"] = place.empty() ? Json() : Json(place);
  timings["pre_encode_n"] = reply.pre_encoded_tokens;
  return timings;
}

Json openai_usage(const Reply& reply) {
  const Usage usage = reply.usage();
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.generated_tokens},
          {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

Json openai_finish_reason(const std::optional<Finish>& finish) {
  if (!finish) return nullptr;
  return finish->reason == Finish::Reason::length  ? "length"
         : finish->reason == Finish::Reason::calls ? "tool_calls"
                                                   : "stop";
}

Json bytes_of(std::string_view piece) { return std::vector<uint8_t>(piece.begin(), piece.end()); }

Json score_with_top_logprobs(const ScoredToken& token, const Tokenizer& tokenizer) {
  Json score = score_of(token, tokenizer);
  Json& top_tokens = score["top_logprobs"] = Json::array();
  for (const TokenScore& candidate : token.likeliest()) top_tokens.push_back(score_of(candidate, tokenizer));
  return score;
}

Json scores_of(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer, LazyJson& lazy) {
  return lazy.list(tokens.size(),
                   [tokens, &tokenizer](size_t i) { return score_with_top_logprobs(tokens[i], tokenizer); });
}

std::string text_in(const Delta& delta) {
  std::string text;
  for (const ReplyPiece& piece : delta.pieces) text += std::get<TextPiece>(piece).text;
  return text;
}

}  // namespace samovar
