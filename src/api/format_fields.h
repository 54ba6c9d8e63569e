// The fields that hold an answer to a schema, a pattern or a grammar, under the names of any dialect.
#pragma once

#include "api/fields.h"
#include "service/requests.h"

namespace samovar {

// Those that every generating route takes.
void read_format_fields(const Fields& body, GenerationRequest& request);

// An object such as {"type": "json_schema", ...}. Nothing for plain text.
std::optional<AnswerFormat> read_format(const Fields& format, bool is_strict_unasked = false);

// A request may name one format only, though it may ask for a JSON object beside it.
void set_format(GenerationRequest& request, std::optional<AnswerFormat> format);

}  // namespace samovar
