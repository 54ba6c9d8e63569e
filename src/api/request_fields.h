// The fields that all dialects share: sampling, limits, and llama-server's and vLLM's extras.
#pragma once

#include "api/fields.h"
#include "service/served_model.h"

namespace samovar {

constexpr size_t kMostChoices = 256;  // in one request, over all its prompts
constexpr size_t kMostTopLogprobs = 100;

// All but the input.
GenerationRequest read_generation_request(const Fields& body, const ServedModel& model);

// cache_prompt and cache_salt.
void read_cache_fields(const Fields& fields, Request& params);

// `n` and `top_logprobs`, each also under llama-server's name.
size_t read_choice_count(const Fields& body);
std::optional<size_t> read_rival_count(const Fields& body);

TokenId read_token(const Json& value, const std::string& place, const ServedModel& model);

// A text, a list of token ids and texts, or a list of either.
std::vector<TextPrompt> read_prompts(const Fields& body, const GenerationRequest& request, const ServedModel& model);

std::string text_of(std::span<const TokenId> tokens, const Tokenizer& tokenizer);

}  // namespace samovar
