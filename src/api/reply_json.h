// The pieces of JSON that the reply writers of several dialects share.
#pragma once

#include <span>

#include "api/lazy_json.h"
#include "service/reply.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

// llama-server's `timings`, with samovar's additions, such as where the first cache miss was.
Json timings_of(const Reply& reply);

Json openai_usage(const Reply& reply);
Json openai_finish_reason(const std::optional<Finish>& finish);

// A token with its raw bytes, its log probability and its `top_logprobs`.
Json score_with_top_logprobs(const ScoredToken& token, const Tokenizer& tokenizer);

// A lazy list of such entries. `tokens` must stay valid until the list has been written.
Json scores_of(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer, LazyJson& lazy);

Json bytes_of(std::string_view piece);

// The text of a delta, which must hold no reasoning and no tool call.
std::string text_in(const Delta& delta);

}  // namespace samovar
