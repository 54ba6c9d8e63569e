// The tokens of a text to embed, or of a query and a document to score. They are cut only as the request asks, and
// then keep the tokens that the model wants around them.
#pragma once

#include <string>
#include <string_view>

#include "api/fields.h"
#include "service/served_model.h"

namespace samovar {

// What a request allows, in the words of vLLM, Text Embeddings Inference, Cohere, Jina or Voyage.
struct Truncation {
  static Truncation of_inputs(const Fields& body, const ServedModel& model);
  static Truncation of_pairs(const Fields& body, const ServedModel& model);

  size_t most_tokens = 0;   // of a whole input, and never more than the context
  bool is_allowed = false;  // of any text, until the input has no more than that
  bool drops_start = false;

  // A text with a limit of its own may also be cut until the pair fits.
  std::optional<size_t> most_of_query;
  std::optional<size_t> most_of_document;
};

struct FittedInput {
  PoolingInput input;
  bool was_cut = false;
};

// `value` is a text, or a list of token ids and texts. Both throw, naming `place`, for an input that remains too long.
FittedInput fit_input(const Json& value, const std::string& place, bool adds_special, const Truncation& truncation,
                      const ServedModel& model);
FittedInput fit_pair(std::span<const TokenId> query, std::string_view document, const std::string& place,
                     const Truncation& truncation, const ServedModel& model);

}  // namespace samovar
