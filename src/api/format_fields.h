// Structured output: the fields that constrain an answer to a JSON schema, a regular expression or a GBNF grammar,
// under the names of any dialect.
#pragma once

#include "api/fields.h"
#include "service/requests.h"

namespace samovar {

// Reads the format fields that every generating route accepts.
void read_format_fields(const Fields& body, GenerationRequest& request);

// Reads an object such as {"type": "json_schema", ...}. Returns nothing for plain text.
std::optional<AnswerFormat> read_format(const Fields& format, bool is_strict_by_default = false);

// Throws if the request already has a different format. A plain "any JSON object" yields to a more specific format.
void set_format(GenerationRequest& request, std::optional<AnswerFormat> format);

}  // namespace samovar
