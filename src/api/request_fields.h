// The request fields that all dialects share: sampling, limits, and llama-server's and vLLM's extras.
#pragma once

#include "api/fields.h"
#include "service/served_model.h"

namespace samovar {

constexpr size_t kMaxChoices = 256;  // in one request, over all its prompts
constexpr size_t kMaxTopLogprobs = 100;

// Starts from the model's defaults, and reads every shared field. The caller still has to set the request's input.
GenerationRequest read_generation_request(const Fields& body, const ServedModel& model);

// Reads `cache_prompt` and `cache_salt`.
void read_cache_fields(const Fields& fields, Request& params);

// Read `n` and `top_logprobs`, or llama-server's `n_cmpl` and `n_probs`.
size_t read_choice_count(const Fields& body);
std::optional<size_t> read_top_logprobs_count(const Fields& body);

TokenId read_token(const Json& value, const std::string& place, const ServedModel& model);

// Reads `prompt`: a string, a list of token ids and strings, llama-server's object with pictures, or a list of such
// prompts.
std::vector<TextPrompt> read_prompts(const Fields& body, const GenerationRequest& request, const ServedModel& model);

// Concatenates the tokens' pieces, including those of special tokens. A picture's rows have none.
std::string text_of(std::span<const TokenId> tokens, const Tokenizer& tokenizer);

}  // namespace samovar
