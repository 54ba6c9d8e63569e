// Reads the "normalizer" and "pre_tokenizer" sections of tokenizer.json. An unsupported step is an error that names it.
#pragma once

#include "text/tokenizer/json_node.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace samovar {

Normalizer read_normalizer(const JsonNode& section);
PreTokenizer read_pre_tokenizer(const JsonNode& section);

}  // namespace samovar
