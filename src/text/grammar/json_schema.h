// Compiles a JSON schema to grammar rules, for structured output. Every text that the rules allow satisfies the schema,
// apart from the keywords that are reported in `loosened`. Every valid number and string is allowed. Members must come
// in the schema's order, and white space is limited.
#pragma once

#include "text/grammar/notation.h"
#include "text/grammar/schema.h"

namespace samovar {

RuleId add_json_schema(Grammar& grammar, const Json& schema, Loosened& loosened);

// Compiles a tool's parameters, in the model's notation. Only an object is allowed, even if the schema has other types.
RuleId add_arguments(Grammar& grammar, const Json& schema, const Notation& notation, Loosened& loosened);

}  // namespace samovar
