// Tokenizes a text to embed, or a query and a document to score. An input is truncated only if the request allows it,
// and then keeps the special tokens that the model expects around it.
#pragma once

#include <string>
#include <string_view>

#include "api/fields.h"
#include "service/served_model.h"

namespace samovar {

// The truncation that a request allows, under the names of vLLM, Text Embeddings Inference, Cohere, Jina or Voyage.
struct Truncation {
  static Truncation of_inputs(const Fields& body, const ServedModel& model);
  static Truncation of_pairs(const Fields& body, const ServedModel& model);

  size_t max_tokens = 0;    // of a whole input, and never more than the context
  bool is_allowed = false;  // whether any text may be cut until the input fits `max_tokens`
  bool drops_start = false;

  // Limits for each text of a pair. A text that has one may also be cut further, until the pair fits.
  std::optional<size_t> most_of_query;
  std::optional<size_t> most_of_document;
};

struct FittedInput {
  PoolingInput input;
  bool was_cut = false;
};

// `value` is a string, or a list of token ids and strings. Both functions throw, naming `place`, if the input is still
// too long.
FittedInput fit_input(const Json& value, const std::string& place, bool adds_special, const Truncation& truncation,
                      const ServedModel& model);
FittedInput fit_pair(std::span<const TokenId> query, std::string_view document, const std::string& place,
                     const Truncation& truncation, const ServedModel& model);

}  // namespace samovar
