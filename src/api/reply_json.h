// Parts of replies that several dialects write alike.
#pragma once

#include <span>

#include "api/lazy_json.h"
#include "service/reply.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

// llama-server's, with where the prompt left the cache.
Json timings_of(const Reply& reply);

Json openai_usage(const Reply& reply);
Json openai_finish_reason(const std::optional<Finish>& finish);

// A token with its true bytes, its score and its likeliest rivals.
Json score_with_rivals(const ScoredToken& token, const Tokenizer& tokenizer);

// A list of those. The tokens must stay in place until it has been written.
Json scores_of(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer, LazyJson& lazy);

Json bytes_of(std::string_view piece);

// The text of a delta that holds no reasoning or call.
std::string text_in(const Delta& delta);

}  // namespace samovar
